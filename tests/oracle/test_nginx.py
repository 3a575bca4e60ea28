"""The configuration that docs/nginx.md gives, with two servers behind it."""

import http.client
import json
import re
import shutil
import socket
import subprocess
from contextlib import closing

import pytest
from hybrid_model import write_hybrid
from program import ROOT
from serving import Server, cached, user, wait_for

NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
CHAT = "/v1/chat/completions"
pytestmark = pytest.mark.skipif(not NGINX, reason="needs nginx")


class Proxy(Server):
    def __init__(self, folder, servers):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.sent, self.checks_prompts = servers[0].sent, False  # the first server checks their prompts
        ports = {"8080": self.port, "8081": servers[0].port, "8082": servers[1].port}
        recipe = re.search(r"```nginx\n(.*?)```", (ROOT / "docs" / "nginx.md").read_text(), re.DOTALL)[1]
        recipe = re.sub(r"808\d", lambda port: str(ports[port[0]]), recipe)
        scratch = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        frame = "daemon off; master_process off; pid pid; events {} http { access_log off; "
        (folder / "nginx.conf").write_text(frame + scratch + recipe + "}")
        self.errors = (folder / "errors").open("w")
        self.process = subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"], stderr=self.errors)
        wait_for(lambda: (folder / "pid").exists() or self.process.poll() is not None)
        assert self.process.returncode is None, self.log()


@pytest.fixture
def site(tmp_path):
    model = write_hybrid(tmp_path / "model.gguf")
    flags = ("-c", 200_000, "--temp", 0)
    with Server(model, *flags, "--alias", 0) as a, Server(model, *flags, "--alias", 1) as b:  # noqa: SIM117
        with Proxy(tmp_path, [a, b]) as proxy:
            yield proxy, [a, b]


def turn(proxy, session, messages, **fields):
    return proxy.json(CHAT, {"messages": messages, "max_tokens": 4} | fields, headers={"Session-Id": session})


def a_session_on_each(proxy):
    found = {int(turn(proxy, f"s{i}", [user("abc")])["model"]): f"s{i}" for i in range(32)}
    return found[0], found[1]


def endless_stream(proxy, session):
    """Read as far as its first token. The event before that names the role, and is sent while the request waits."""
    body = {"messages": [user("abc")], "stream": True}
    response = proxy.send(CHAT, body, {"Session-Id": session}).getresponse()
    events = (json.loads(line.removeprefix(b"data: ")) for line in response if line.startswith(b"data: "))
    deltas = (event["choices"][0]["delta"] for event in events)
    assert any(delta.get("content") or delta.get("reasoning_content") for delta in deltas)
    return response


def test_later_turns_find_their_cache(site):
    proxy, _ = site
    for number, session in enumerate(a_session_on_each(proxy)):
        messages, read = [user("hgfe"[number] + "abcd " * 40)], 0
        for _ in range(3):
            reply = turn(proxy, session, messages)
            assert reply["model"] == str(number) and cached(reply) >= 0.8 * read
            read = reply["usage"]["prompt_tokens"]  # of which the template rewrites the end
            messages += [reply["choices"][0]["message"], user("ab")]
    assert turn(proxy, "large", [user("a")], padding="a" * 2**21)


def test_tokens_arrive_while_the_reply_is_being_written(site):
    proxy, servers = site
    with closing(endless_stream(proxy, a_session_on_each(proxy)[0])):
        assert servers[0].metric("requests_running") == 1
    wait_for(lambda: servers[0].metric("requests_running") == 0)


def test_a_lost_server_fails_only_its_open_requests(site):
    proxy, servers = site
    sessions = a_session_on_each(proxy)
    doomed, spared = (endless_stream(proxy, session) for session in sessions)
    servers[0].process.kill()
    servers[0].process.wait()
    with pytest.raises(http.client.IncompleteRead):
        doomed.read()
    assert [turn(proxy, session, [user("abc")])["model"] for session in sessions] == ["1", "1"]
    assert servers[1].metric("requests_running") == 1 and spared.read(10_000).count(b"data: ") > 10
    spared.close()


def test_a_stopping_server_fails_none(site):
    proxy, servers = site
    session = a_session_on_each(proxy)[0]
    with closing(endless_stream(proxy, session)):
        servers[0].process.terminate()
        wait_for(lambda: servers[0].ask("/health").status == 503)
        assert turn(proxy, session, [user("abc")])["model"] == "1"
    assert servers[0].process.wait(60) == 0


def test_a_proxied_client_cannot_start_a_download(site):
    proxy, _ = site
    assert "without a key" in proxy.json("/api/pull", {"model": "no name"}, 403)["error"]
