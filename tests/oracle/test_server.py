"""The server's cache, queue, guards and ways of ending, on a hybrid model with random weights."""

import base64
import os
import random
import shutil
import subprocess
import sys
from contextlib import closing, suppress

import numpy as np
import pytest
from hybrid_model import TOKENS, write_hybrid
from serving import ROOT, SILENT, STRICT_XML, Server, cached, user, wait_for, with_published

CHAT = "/v1/chat/completions"
PROBE = {"temperature": 0, "max_tokens": 6, "logprobs": True, "top_logprobs": 20}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    keys = {"tokenizer.chat_template": STRICT_XML.read_text()}
    return write_hybrid(tmp_path_factory.mktemp("server") / "hybrid.gguf", keys)


@pytest.fixture(scope="module")
def server(model):
    with Server(model) as running:
        yield running


def text(chance, length):
    return "".join(chance.choices("abcdefgh ", k=length)) + "."


def chances(reply):
    tokens = reply["choices"][0]["logprobs"]["content"]
    return np.array([[other["logprob"] for other in token["top_logprobs"]] for token in tokens])


def assert_same(reply, expected):
    assert reply["choices"][0]["message"] == expected["choices"][0]["message"]
    np.testing.assert_allclose(chances(reply), chances(expected), atol=2e-3)


class Talk:
    """One conversation. Each turn must reuse all that precedes the last reply, which the template rewrites."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.messages = [{"role": "system", "content": text(self.chance, 150)}]
        self.known = 0
        self.record = []

    def turn(self, server):
        self.messages.append(user(text(self.chance, 25)))
        reply = server.chat(self.messages, **PROBE)
        self.record.append((list(self.messages), reply))
        assert cached(reply) >= self.known
        self.known = reply["usage"]["prompt_tokens"] - 1 - len("assistant\n<think>\n")
        self.messages.append(reply["choices"][0]["message"])


@pytest.mark.parametrize(
    "template", with_published(["strict_xml", "user_results"], "Qwen3.5-4B"), ids=lambda path: path.stem
)
def test_conversations_alternate_across_restarts(model, template, tmp_path):
    common = (model, "--template", template, "--parallel", 1, "-c", 1024, "--cache-vram", 0)
    state, rehearsal = tmp_path / "state", tmp_path / "rehearsal"
    talks = [Talk(1), Talk(2)]

    def alternate(server, turns):
        for talk in talks * turns:
            talk.turn(server)
        new = sum(
            reply["usage"]["prompt_tokens"] - cached(reply) for talk in talks for _, reply in talk.record[-turns:]
        )
        assert server.metric("prompt_tokens_computed_total") == new

    for turns in (10, 2):
        with Server(*common, "--state-dir", state) as server:
            alternate(server, turns)
    assert state.stat().st_mode & 0o777 == 0o700

    # A rehearsal tells which files the next turn will write. A pipe in the place of one holds the save there.
    shutil.copytree(state, rehearsal)
    request = [*talks[0].messages, user("a" * 200)]
    with Server(*common, "--state-dir", rehearsal) as server:
        server.chat(request, **SILENT)
    coming = sorted(set(os.listdir(rehearsal)) - set(os.listdir(state)), key=lambda n: (rehearsal / n).stat().st_size)
    with Server(*common, "--state-dir", state) as server:
        pipe = (state / coming[-1]).with_suffix(".ridge-partial")
        os.mkfifo(pipe)
        server.chat(request, **SILENT)
        wait_for(lambda: any((state / name).exists() for name in coming))
        server.process.kill()
        server.process.wait()
    assert pipe.exists() and not (state / coming[-1]).exists()

    with Server(*common, "--state-dir", state) as server:
        alternate(server, 2)
        talks[0].record.append((request, server.chat(request, **PROBE)))
    assert not pipe.exists()

    for messages, reply in talks[0].record + talks[1].record:
        with Server(*common) as cold:
            assert_same(reply, cold.chat(messages, **PROBE))


def test_saved_state_belongs_to_one_model_and_one_server(ridge, model, tmp_path):
    other = write_hybrid(
        tmp_path / "other.gguf",
        {"tokenizer.chat_template": STRICT_XML.read_text()},
        {"blk.0.ssm_a": np.float32([-1, -1])},
    )
    counts = []
    for path in (model, other, model):
        with Server(path, "--state-dir", tmp_path / "state") as server:
            counts.append(cached(server.chat([user("a" * 99)], max_tokens=1)))
            done = ridge("serve", path, "--port", 0, "--device", "cpu", "--state-dir", tmp_path / "state", status=2)
            assert "another server keeps its state" in done.stderr
    assert counts[0] == counts[1] == 0 < counts[2]


def test_a_run_of_tool_calls_is_read_once_and_so_is_what_precedes_it(model):
    with Server(model, "--parallel", 1, "--cache-vram", 0, "--cache-ram", "100K") as server:
        history = [user("a" * 300)]
        first = last = server.chat(history, **SILENT)
        for number in range(20):
            call = {"id": str(number), "function": {"name": "look", "arguments": "{}"}}
            history += [
                {"role": "assistant", "reasoning_content": "Hm.", "tool_calls": [call]},
                {"role": "tool", "content": "b"},
            ]
            reply = server.chat(history, **SILENT)
            assert cached(reply) >= last["usage"]["prompt_tokens"] - 19
            last = reply
        assert cached(server.chat([*history, user("c")], **SILENT)) == first["usage"]["prompt_tokens"] - 19
        assert 0 < server.metric('cache_bytes{place="ram"}') <= 100 * 1024


def test_fields_left_out_take_the_published_values_of_the_mode(server):
    def reply(**fields):
        return server.chat([user("a")], max_tokens=200, **{"seed": 1} | fields)["choices"][0]["message"]

    plain = {"top_k": 20, "min_p": 0, "repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}
    assert reply() == reply(temperature=0.6, top_p=0.95, **plain)
    assert reply(enable_thinking=False) == reply(enable_thinking=False, temperature=0.7, top_p=0.8, **plain)
    assert reply() not in (reply(seed=2), reply(presence_penalty=1.5), reply(temperature=0.7, top_p=0.8))


@pytest.mark.parametrize("streamed", [True, False])
def test_leaving_cancels_a_long_prompt_which_holds_up_nothing_and_is_resumed(server, streamed):
    def computed():
        return server.metric("prompt_tokens_computed_total")

    expected = server.chat([user("b")], **PROBE)
    body = {"messages": [user(str(streamed) + "x" * 120_000)], "stream": streamed}
    start = computed()
    with closing(server.send(CHAT, body)):
        wait_for(lambda: computed() > start + 1000)
        before = computed()
        assert server.ask("/health").status == server.ask("/v1/models").status == 200
        assert_same(server.chat([user("b")], **PROBE), expected)
        assert server.metric("requests_running") == 1
    wait_for(lambda: server.metric("requests_running") == 0)
    assert computed() < start + 100_000
    assert_same(server.chat([user("b")], **PROBE), expected)

    reused = server.metric("prompt_tokens_cached_total")
    with closing(server.send(CHAT, body)):
        wait_for(lambda: server.metric("prompt_tokens_cached_total") > reused)
    assert server.metric("prompt_tokens_cached_total") - reused >= before - start
    wait_for(lambda: server.metric("requests_running") == 0)


def test_logits_that_are_not_finite_end_one_request(tmp_path):
    embedding = np.random.default_rng(1).normal(size=(len(TOKENS), 64)).astype(np.float32)
    embedding[TOKENS.index("%")] = np.nan
    model = write_hybrid(tmp_path / "nan.gguf", tensors={"token_embd.weight": embedding})
    with Server(model, "-c", 256, checks_prompts=False) as server:  # a failed request leaves no cache to compare with
        expected = server.chat([user("a")], **PROBE)
        for _ in range(2):
            before = server.metric("prompt_tokens_cached_total")
            error = server.json(CHAT, {"messages": [user("%" * 200)]}, status=500)["error"]
            assert "not finite" in error["message"] and server.metric("prompt_tokens_cached_total") == before
        assert_same(server.chat([user("a")], **PROBE), expected)


def test_other_sites_and_strangers_are_refused(model):
    friend = "https://chat.example"
    body = {"messages": [user("SECRET")], "max_tokens": 1}
    with Server(model, "--api-key", "k3y", "--allow-origin", friend, "--allow-host", "box.example") as server:
        assert server.url.startswith("http://127.0.0.1:")
        key = {"Authorization": "Bearer k3y"}
        strangers = [
            {"Origin": origin} for origin in ("https://other.example", "null", "http://127.0.0.1:1", friend + ".org")
        ]
        strangers += [{"Host": host, "Origin": f"http://{host}"} for host in ("other.example", "127.0.0.1.example")]
        for headers in strangers:
            for response in (server.ask(CHAT, body, key | headers), server.ask(CHAT, None, headers, "OPTIONS")):
                assert response.status == 403 and "Access-Control-Allow-Origin" not in response.headers
        for path in ("/", "/metrics", "/v1/models", "/api/tags", "/nothing", CHAT, "/v1/messages"):
            for headers in ({}, {"Authorization": "Bearer k3yk3y"}, {"Authorization": "k3y"}, {"x-api-key": "k3"}):
                assert server.ask(path, body, headers).status == server.ask(path, None, headers).status == 401
        assert server.ask("/health").status == 200
        assert "ridge_generated_tokens_total 0\n" in server.ask("/metrics", None, key).text

        basic = {"Authorization": "Basic " + base64.b64encode(b"me:k3y").decode()}
        for headers in ({"x-api-key": "k3y"}, basic, key | {"Origin": server.url}, key | {"Host": "box.example:80"}):
            assert server.ask(CHAT, body, headers).status == 200
        asking = server.ask(
            CHAT, None, {"Origin": friend, "Access-Control-Request-Headers": "authorization"}, "OPTIONS"
        )
        assert (asking.status, asking.headers["Access-Control-Allow-Headers"]) == (204, "authorization")
        assert server.ask(CHAT, body, key | {"Origin": friend}).headers["Access-Control-Allow-Origin"] == friend
        assert server.ask(CHAT, b'{"messages": SECRET', key).status == 400
        assert "SECRET" not in server.log() and "k3y" not in server.log()


def test_bodies_have_limits(server):
    assert server.ask(CHAT, b"{", {"Content-Length": str(2**25 + 1)}).status == 413
    with closing(server.send("/health")) as connection:
        connection.getresponse().read()
        with suppress(ConnectionError):  # the server may refuse, and hang up, before the last piece is sent
            connection.request("POST", CHAT, iter([b" " * 2**20] * 33))
        assert connection.getresponse().status == 413
    assert "nests more than 100" in server.json(CHAT, b'{"messages": ' + b"[" * 10**6, status=400)["error"]["message"]
    assert "1048576 values" in server.json(CHAT, b"[" + b"{}," * 2**20, status=400)["error"]["message"]
    assert "32768 items" in server.json(CHAT, {"messages": [{}] * 32769}, status=400)["error"]["message"]
    assert " 4194304 tokens" in server.json(CHAT, {"messages": [user("x" * 2**22)]}, status=400)["error"]["message"]
    assert server.chat([user("[" * 500 + '\\"' + "{" * 500)], max_tokens=1)
    assert server.json(CHAT, b'{"messages": [{"content": "\xff"}], "max_tokens": 1}')
    assert server.ask(CHAT, method="POST").status == 400 and server.ask(CHAT).status == 405
    assert server.ask("/" + "a" * 8000, b"{}").status == 404
    assert server.ask("/v1/v1/models").status == server.ask("/models/").status == 200


@pytest.mark.parametrize(
    "source", ["{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "{{ 'a' * 10**10 }}", "{{ ''.__class__.__mro__[1] }}"]
)
def test_a_hostile_template_fails_only_its_requests(model, tmp_path, source):
    (tmp_path / "hostile.jinja").write_text(source)
    with Server(model, "--template", tmp_path / "hostile.jinja") as server:
        server.json(CHAT, {"messages": [user("a")]}, status=400)
        server.json("/v1/completions", {"prompt": "a", "max_tokens": 1})


def test_bad_flags_are_refused(ridge, model, server):
    serve = ("serve", model, "--device", "cpu", "--port")
    assert "cannot listen" in ridge.refusal(*serve, server.port)
    assert "API key is empty" in ridge.refusal(*serve, 0, "--api-key", "")
    assert "lower --cache-vram" in ridge.refusal(*serve, 0, "--vram", "100M", "--cache-vram", "1G")


def test_a_short_soak(ridge, model):
    command = [sys.executable, ROOT / "tools" / "soak_server.py", ridge.path, model, "--seconds", "2", "--cases", "12"]
    subprocess.run(command, check=True, timeout=300)
