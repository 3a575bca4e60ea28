"""A stand-in for the Hugging Face hub, its file host and a proxy, on the loopback interface."""

import contextlib
import hashlib
import json
import select
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

PAGE = 4  # files in one answer
SIGNED = "Policy=a%3Bb%27c%2Fd+e%20f~&Empty=&Bare&Signature=s3cret%3D"  # any other spelling of it is refused


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.requests.append(self)
        self.close_connection = True
        with contextlib.suppress(OSError):  # the client hung up
            self.server.answer(self)

    do_HEAD = do_CONNECT = do_GET

    def reply(self, status, body=b"", headers=None, cut_at=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body), "Connection": "close"} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.server.sent_bytes += len(body[:cut_at])
            self.wfile.write(body[:cut_at])

    @property
    def first_byte(self):
        return int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")[0])

    def send_file(self, content, headers=None, cut_at=None):
        if "Range" not in self.headers:
            return self.reply(200, content, headers, cut_at)
        start, end = self.first_byte, int(self.headers["Range"].split("-")[1] or len(content) - 1) + 1
        part = {"Content-Range": f"bytes {start}-{end - 1}/{len(content)}"}
        return self.reply(206, content[start:end], part | (headers or {}), cut_at)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, answer, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.requests, self.sent_bytes = answer, [], 0
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        pass  # a client that distrusts the certificate resets the connection

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def is_large(path):
    return path.endswith((".gguf", ".safetensors", ".mq4"))


def object_id(path, content):
    if is_large(path):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def xet_hash(content):
    return hashlib.sha256(b"xet" + content).hexdigest()


class Hub(Server):
    """Serves `files` as owner/repo. As on the real hub, large files are behind a redirect to another host."""

    def __init__(self, files, certificate=None):
        super().__init__(self.route, certificate)
        self.files, self.commit = dict(files), "1" * 40
        self.branch = "main"  # the one that is at that commit
        self.has_xet = False  # with it, huggingface_hub would not download over HTTP
        self.faults = []  # each answers one request for a large file, given the request and the file's content
        self.storage = Server(self.send_large_file, certificate)

    def __exit__(self, *_):
        self.storage.__exit__()
        super().__exit__()

    def send(self, request, path):
        headers = {"X-Repo-Commit": self.commit, "ETag": f'"{object_id(path, self.files[path])}"'}
        request.send_file(self.files[path], headers)

    def send_large_file(self, request):
        path = unquote(urlsplit(request.path).path[1:])
        if urlsplit(request.path).query != SIGNED:
            request.reply(403)
        elif self.faults:
            self.faults.pop(0)(request, self.files[path])
        else:
            self.send(request, path)

    def entry(self, path):
        size, oid = len(self.files[path]), object_id(path, self.files[path])
        large = {"oid": "2" * 40, "lfs": {"oid": oid, "size": size, "pointerSize": 134}} if is_large(path) else {}
        shared = {"xetHash": xet_hash(self.files[path])} if large and self.has_xet else {}
        return {"type": "file", "path": path, "size": size, "oid": oid} | large | shared

    def route(self, request):
        url = urlsplit(request.path)
        match unquote(url.path).split("/", 5)[1:]:
            case ["api", "models", "owner", "repo", revision] if revision in (
                f"revision/{self.branch}",
                f"revision/{self.commit}",
            ):
                model = {"id": "owner/repo", "sha": self.commit, "siblings": [{"rfilename": f} for f in self.files]}
                request.reply(200, json.dumps(model).encode())
            case ["api", "models", "owner", "repo", revision] if revision.startswith("revision/"):
                request.reply(404, headers={"X-Error-Code": "RevisionNotFound"})
            case ["api", "models", "owner", "repo", tree] if tree == f"tree/{self.commit}":
                end = int(parse_qs(url.query).get("cursor", [0])[0]) + PAGE
                more = {"Link": f'<{self.url}{url.path}?cursor={end}>; rel="next"'} if end < len(self.files) else {}
                request.reply(200, json.dumps([*map(self.entry, list(self.files)[end - PAGE : end])]).encode(), more)
            case ["owner", "repo", "resolve", "main" | self.commit, path] if path in self.files:
                self.resolve(request, path)
            case _:
                request.reply(401, b'{"error": "Invalid username or password."}')

    def resolve(self, request, path):
        if is_large(path):
            request.reply(302, headers={"Location": f"{self.storage.url}/{quote(path)}?{SIGNED}"})
        else:
            self.send(request, path)


def tunnel_to(hub):
    """What a proxy does, for the hub's two servers only."""
    ports = {f"127.0.0.1:{server.server_port}": server.server_port for server in (hub, hub.storage)}

    def answer(request):
        with socket.create_connection(("127.0.0.1", ports[request.path])) as far:
            near = request.connection
            near.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            while data := (source := select.select([near, far], [], [])[0][0]).recv(1 << 16):
                (far if source is near else near).sendall(data)

    return answer
