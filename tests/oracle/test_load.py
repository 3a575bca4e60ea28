"""The server among many, slow and stuck clients: who gets a turn, how bodies travel, and how it ends."""

import gzip
import http.client
import json
import os
import random
import resource
import signal
import socket
import subprocess
import zlib
from contextlib import ExitStack, closing

import pytest
from hybrid_model import write_hybrid
from serving import STRICT_XML, Server, cached, user, wait_for

CHAT = "/v1/chat/completions"
ENDLESS = {"messages": [user("go")], "stream": True, "ignore_eos": True, "temperature": 0}
# Every API finds its own fields in it.
ANY_API = {"messages": [user("a")], "input": "a", "prompt": "a"}
BRIEF = ANY_API | {"max_tokens": 2, "max_output_tokens": 2, "options": {"num_predict": 2}}
ROUTES = (CHAT, "/v1/completions", "/v1/responses", "/v1/messages", "/api/chat", "/api/generate")
LARGEST_BODY = 2**25


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    keys = {"tokenizer.chat_template": STRICT_XML.read_text()}
    return write_hybrid(tmp_path_factory.mktemp("load") / "hybrid.gguf", keys)


@pytest.fixture(scope="module")
def server(model):
    with Server(model, "-n", 7, "-c", 2048) as running:
        yield running


def connect(server, sent=b""):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    connection.sendall(sent)
    return connection


def post_head(length):
    return f"POST {CHAT} HTTP/1.1\r\nContent-Length: {length}\r\n\r\n".encode()


def test_waiting_requests_are_bounded_kept_alive_and_started_despite_an_endless_reply(model):
    signs = {
        CHAT: b'"delta":{}',
        "/v1/messages": b"event: ping",
        "/v1/responses": b'"sequence_number":2',
        "/api/chat": b"done",
    }
    with Server(model, "--parallel", 1, "--queue", 5) as server, closing(server.send(CHAT, ENDLESS)):
        wait_for(lambda: server.metric("requests_running") == 1)
        whole = server.send(CHAT, BRIEF)
        streams = {path: server.send(path, BRIEF | {"stream": True}).getresponse() for path in signs}
        wait_for(lambda: server.metric("requests_waiting") == 5)
        refused = server.ask(CHAT, BRIEF)
        assert refused.status == 429 and int(refused.headers["Retry-After"]) > 0
        for path, stream in streams.items():
            assert any(signs[path] in line for line in iter(stream.readline, b""))
        body = whole.getresponse().read()
        assert body.startswith(b" ") and json.loads(body)["usage"]["completion_tokens"] == 2
        assert b"message_stop" in streams["/v1/messages"].read()
        wait_for(lambda: server.metric("requests_waiting") == 0)
        assert server.metric("requests_paused_total") >= 1 and server.metric("requests_running") == 1


def test_a_failure_after_status_200_breaks_the_connection(model):
    endless = ANY_API | {"ignore_eos": True, "options": {"ignore_eos": True}, "stream": False}
    with Server(model) as server:
        responses = [connection.getresponse() for connection in [server.send(path, endless) for path in ROUTES]]
        server.process.send_signal(signal.SIGINT)
        for response in responses:
            assert response.status == 200
            with pytest.raises(http.client.IncompleteRead) as broken:
                response.read()
            assert broken.value.partial.strip() == b""
        assert server.process.wait(60) == 130


def test_the_servers_limit_caps_every_reply(server):
    def written(**fields):
        reply = server.chat([user("a")], ignore_eos=True, **fields)
        return reply["usage"]["completion_tokens"], reply["choices"][0]["finish_reason"]

    assert [written(), written(max_tokens=100), written(max_tokens=3)] == [(7, "length"), (7, "length"), (3, "length")]
    options = {"ignore_eos": True, "num_predict": -1}
    assert server.json("/api/chat", ANY_API | {"options": options, "stream": False})["eval_count"] == 7


def test_sigterm_finishes_the_open_requests_and_ctrl_c_does_not(model):
    with Server(model, "--parallel", 1, "--stop-timeout", 600) as server:
        holder = server.send(CHAT, ENDLESS)
        wait_for(lambda: server.metric("requests_running") == 1)
        stream = server.send(CHAT, ENDLESS | {"max_tokens": 30}).getresponse()
        server.process.terminate()
        wait_for(lambda: server.ask("/health").status == 503)
        refused = server.ask(CHAT, ENDLESS)
        assert refused.status == 503 and refused.headers["Retry-After"]
        written = server.metric("generated_tokens_total")
        wait_for(lambda: server.metric("generated_tokens_total") > written + 100)
        holder.close()
        assert stream.read().endswith(b'"finish_reason":"length"}]}\n\ndata: [DONE]\n\n')
        assert server.process.wait(60) == 0
    with Server(model) as server:
        stream = server.send(CHAT, ENDLESS).getresponse()
        server.process.send_signal(signal.SIGINT)
        assert b"the server is stopping" in stream.read() and server.process.wait(60) == 130


def test_at_sigterms_deadline_replies_end_and_their_state_is_saved(model, tmp_path):
    messages = [user("x" * 200), {"role": "assistant", "content": "b"}, user("c")]
    with Server(model, "--stop-timeout", 1, "--state-dir", tmp_path) as server, ExitStack() as stack:
        for start in (b"", b"POST /v1/me", post_head(2**22) + b" " * 2**21):
            stack.enter_context(connect(server, start))
        stream = server.send(CHAT, ENDLESS | {"messages": messages}).getresponse()
        wait_for(lambda: server.metric("generated_tokens_total") > 0)
        server.process.terminate()
        assert b"the server is stopping" in stream.read() and server.process.wait(60) == 0
    with Server(model, "--state-dir", tmp_path) as server:
        assert cached(server.chat(messages, max_tokens=1)) > 200


def test_a_reader_that_has_stalled_holds_up_neither_others_nor_the_end(model):
    body = json.dumps(ENDLESS | {"logprobs": True, "top_logprobs": 20}).encode()
    with Server(model, "--stop-timeout", 0) as server, connect(server, post_head(len(body)) + body):
        # At over 1 kB a token, this is more than the kernel buffers.
        wait_for(lambda: server.metric("generated_tokens_total") > 5000)
        assert server.chat([user("a")], max_tokens=2)["usage"]["completion_tokens"] == 2
        server.process.terminate()
        assert server.process.wait(45) == 0  # a stalled write would only time out after 60 s


@pytest.mark.parametrize("open_files", [None, 128])
def test_idle_and_slow_connections_shut_out_nothing(model, open_files):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, open_files))

    starts = (b"", b"GET /health HTTP/1.1\r\n\r\n", b"GET /hea", post_head(100) + b"{")
    with Server(model, "-c", 256, preexec_fn=open_files and limit_files) as server, ExitStack() as stack:
        for number in range(200 if open_files else 700):
            stack.enter_context(connect(server, starts[number % len(starts)]))
        assert server.ask("/health").status == server.ask(CHAT, BRIEF).status == 200


def test_an_unread_log_holds_up_nothing(model):
    reading, writing = os.pipe()
    with Server(model, "--log-requests", "-c", 256, stderr=writing) as server:
        for _ in range(100):  # three times what a pipe holds
            server.json("/v1/messages/count_tokens", ANY_API | {"padding": "a" * 2000})
        assert server.ask(CHAT, BRIEF).status == server.ask("/health").status == 200
    os.close(reading)
    os.close(writing)


def test_large_bodies_count_against_the_queue_before_they_are_whole(model):
    body = json.dumps(BRIEF).encode().ljust(2**22)
    with Server(model, "--parallel", 1, "--queue", 1, "-c", 256) as server:
        with connect(server, post_head(len(body)) + body[:-1]) as first:
            with connect(server, post_head(len(body)) + body[:-1]):
                wait_for(lambda: server.metric("requests_waiting") == 2)
                for path, refused in ((CHAT, body), (CHAT, BRIEF), ("/v1/messages/count_tokens", BRIEF)):
                    assert server.ask(path, refused).status == 429
                assert server.ask("/health").status == 200
            wait_for(lambda: server.metric("requests_waiting") == 1)
            first.sendall(body[-1:])
            assert first.recv(12) == b"HTTP/1.1 200"
        assert server.ask(CHAT, b"{").status == 400 and server.metric("requests_waiting") == 0


@pytest.mark.parametrize("path", ROUTES)
def test_streams_name_their_charset(server, path):
    response = server.ask(path, BRIEF | {"stream": True}, {"Accept-Encoding": "gzip, zstd"})
    assert response.status == 200 and response.headers.get_content_charset() == "utf-8"
    assert "Content-Encoding" not in response.headers


def zstd(data):
    return subprocess.run(["zstd", "-1c"], input=data, capture_output=True, check=True).stdout


@pytest.mark.parametrize(("coding", "compress"), [("gzip", gzip.compress), ("Deflate", zlib.compress), ("zstd", zstd)])
def test_compressed_bodies_are_read_whole_or_refused(server, coding, compress):
    def count(data, status=200):
        return server.json("/v1/messages/count_tokens", data, status, {"Content-Encoding": coding})

    chance = random.Random(1)
    for size in (0, 2**16, 2**16 + 1, 2**18):
        body = json.dumps({"padding": chance.randbytes(size // 4).hex()} | BRIEF).encode().rjust(size)
        expected = server.json("/v1/messages/count_tokens", body)
        packed = compress(body)
        assert count(packed) == count(compress(body[:9]) + compress(body[9:])) == expected
        for damaged in (b"", body, packed[:-1], packed[: chance.randrange(len(packed))], packed + b"{}"):
            assert coding in count(damaged, 400)["error"]["message"]
    assert "larger than 32" in count(compress(b" " * (LARGEST_BODY + 1)), 413)["error"]["message"]
    assert server.ask(CHAT, compress(json.dumps(BRIEF).encode()), {"Content-Encoding": coding}).status == 200


def test_other_encodings_are_refused_by_name(server):
    for coding in ("br", "gzip, zstd"):
        response = server.ask(CHAT, BRIEF, {"Content-Encoding": coding})
        assert (response.status, response.headers["Accept-Encoding"]) == (415, "gzip, deflate, zstd")
        assert f"'{coding}'" in response.text
    assert server.ask(CHAT, BRIEF, {"Content-Encoding": "identity"}).status == 200


def test_a_websocket_is_refused_with_426_and_an_offer_of_http2_is_ignored(server):
    upgrade = {"Connection": "Upgrade", "Upgrade": "WebSocket"}
    handshake = upgrade | {"Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": "A" * 22 + "=="}
    for path in ("/v1/responses", "/responses", "/v1/realtime"):
        for response in (server.ask(path, None, upgrade), server.ask(path, None, handshake)):
            assert response.status == 426 and response.headers.get_all("Content-Length") == [str(len(response.text))]
    assert server.ask(CHAT, BRIEF, upgrade | {"Upgrade": "h2c"}).status == 200


def test_a_key_file_is_read_as_people_save_it(ridge, model, tmp_path):
    path = tmp_path / "key"
    path.write_text("\r\n  k3y\t\u00a0\r\n\r\n", encoding="utf-16")
    with Server(model, "--api-key-file", path, "-c", 256) as server:
        assert [server.ask("/v1/models", None, {"x-api-key": key}).status for key in ("k3y", "k3")] == [200, 401]
    for text, cause in ((" \t\n", "is empty"), ("k3y\nother\n", "several lines"), ("k\x003\0y\0", "control character")):
        path.write_text(text)
        message = ridge.refusal("serve", model, "--port", 0, "--api-key-file", path)
        assert cause in message and "k3y" not in message


@pytest.mark.parametrize("path", ROUTES)
def test_a_salt_keeps_clients_apart(server, path):
    def reused(**fields):
        text = path + "x" * 200
        before = server.metric("prompt_tokens_cached_total")
        server.json(path, BRIEF | {"messages": [user(text)], "input": text, "prompt": text, "stream": False} | fields)
        return server.metric("prompt_tokens_cached_total") - before

    salts = ({"cache_salt": path}, {"cache_salt": path + "2"})
    assert reused() < 200 <= reused()
    assert [reused(**salt) for salt in salts] == [0, 0]
    assert all(reused(**salt) >= 200 for salt in salts)
