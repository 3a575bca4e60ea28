"""One server with many models: loading by name, making room, keep-alive, and the cache across an unload."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import anthropic
import mock_hub
import ollama
import openai
import pytest
from many_models import ALPHABETS, Shelf, speaker_of, text_of, write_speaker
from program import ROOT
from real_ollama import ollama as ollama_command
from serving import cached, user, wait_for

SMALL = ("-c", 2048, "--cache-vram", 0, "--prefill", 64)
HELLO = [user("abc efg " * 30)]
ENDLESS = {"messages": HELLO, "stream": True, "ignore_eos": True}


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    return Shelf(tmp_path_factory.mktemp("shelf"))


@pytest.fixture(scope="module")
def roomy(shelf):
    with shelf.serve(*SMALL) as server:
        yield server


@pytest.fixture(scope="module")
def for_one(roomy):
    """Flags under which one chat model fits beside the embedding model, but two do not."""
    return (*SMALL, "--vram", f"{(roomy.size_of('early') * 3 // 2 + roomy.size_of('vectors')) >> 10}K")


class Occupied:
    """Keeps `early` writing a reply that is minutes long."""

    def __init__(self, server):
        self.connection = server.send("/v1/chat/completions", ENDLESS | {"model": "early"})
        self.response = self.connection.getresponse()

    def end(self):
        self.response.close()
        self.connection.close()


@pytest.fixture(scope="module")
def for_one_long(shelf):
    flags = ("-c", 1 << 18, "--cache-vram", 0)
    with shelf.serve(*flags) as server:
        return (*flags, "--vram", f"{server.size_of('early') * 3 // 2 >> 10}K")


def followed(messages, reply):
    return [*messages, {"role": "assistant", "content": text_of(reply)}, user("hgf")]


def chances_of(reply):
    return [token["logprob"] for token in reply["choices"][0]["logprobs"]["content"]]


def test_nothing_is_loaded_until_a_request_names_it(shelf):
    with shelf.serve(*SMALL) as server:
        listed = {model["id"]: model["loaded"] for model in server.json("/v1/models")["data"]}
        assert listed == dict.fromkeys(shelf.files, False)
        assert server.json("/api/show", {"model": "late"})["details"]["family"] == "qwen35"
        assert (server.loaded(), server.metric("model_loads_total")) == ({}, 0)
        assert server.json("/health") == {"status": "ok"}
        server.say("late", HELLO)
        server.say("early", HELLO)
        assert list(server.loaded()) == ["early", "late"]
        assert server.json("/v1/models/late")["loaded"] and not server.json("/v1/models/vectors")["loaded"]
        assert server.metric("models_memory_bytes") == sum(model["size"] for model in server.loaded().values())
        expiry = datetime.fromisoformat(server.loaded()["late"]["expires_at"]).timestamp()
        assert 200 < expiry - time.time() <= 301


@pytest.mark.parametrize(
    "path",
    [
        *("/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages", "/v1/messages/count_tokens"),
        *("/api/chat", "/api/generate", "/api/show", "/api/embed", "/v1/embeddings", "/v1/rerank", "/infill"),
    ],
)
def test_an_unknown_name_gets_the_near_ones(roomy, path):
    refusal = roomy.ask(path, {"model": "erly", "messages": HELLO, "prompt": "a", "input": "a"})
    assert refusal.status == 404 and "'erly' not found; did you mean early?" in refusal.text
    assert "names no model" in roomy.ask(path, {"messages": HELLO}).text


def test_a_model_of_the_wrong_kind_is_refused_without_loading_it(roomy):
    roomy.keep("vectors", 0)
    refusal = roomy.json("/v1/chat/completions", {"model": "vectors", "messages": HELLO}, 400)
    assert "is an embedding model" in refusal["error"]["message"] and "vectors" not in roomy.loaded()


def test_a_name_opens_no_other_file_and_starts_no_download(shelf, tmp_path):
    secret = write_speaker(tmp_path / "secret.gguf", "a")
    os.mkfifo(pipe := tmp_path / "pipe.gguf")
    paths = [secret, pipe, os.path.relpath(secret, shelf.home), "early.gguf", shelf.files["early"], "early/../late"]
    with mock_hub.Server(lambda request: request.reply(404)) as hub, shelf.serve(*SMALL, hub=hub) as server:
        remote = ["owner/repo", "owner/repo:Q4_K_M", "hf.co/owner/repo", f"{hub.url}/owner/repo", "early\0", "."]
        for name in map(str, [*paths, f"file://{secret}", *remote]):
            for path in ("/v1/chat/completions", "/api/generate", "/api/show", "/api/embed"):
                assert server.ask(path, {"model": name, "messages": HELLO}).status == 404, (path, name)
        assert server.ask(f"/v1/models/{secret}").status == 404
        assert (server.metric("model_loads_total"), hub.requests) == (0, [])


def test_with_models_named_the_first_of_its_kind_answers_to_any_other_name(shelf):
    with shelf.serve(shelf.files["late"], "vectors", "early", *SMALL) as server:
        assert list(server.loaded()) == ["late"]
        assert server.loaded()["late"]["expires_at"].startswith("2262")
        assert [model["id"] for model in server.json("/v1/models")["data"]] == ["late", "vectors", "early"]
        server.say("early", HELLO)
        reply = server.chat(HELLO, model="gpt-4", max_tokens=4)
        assert (reply["model"], speaker_of(text_of(reply))) == ("late", "late")
        assert server.json("/v1/embeddings", {"model": "text-embedding-3-small", "input": "a"})["model"] == "vectors"
        assert server.keep("late", 0) == "unload" and "late" not in server.loaded()


def test_the_three_sdks_alternate_between_models_of_which_one_fits(shelf, for_one):
    with shelf.serve(*for_one) as server:
        by_openai = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0)
        by_anthropic = anthropic.Anthropic(base_url=server.url, api_key="none", max_retries=0)
        by_ollama = ollama.Client(server.url)

        def through_ollama(**ask):
            return "".join(
                line.message.content for line in by_ollama.chat(**ask, options={"num_predict": 8}, stream=True)
            )

        askers = [
            lambda **ask: by_openai.chat.completions.create(**ask, max_tokens=8).choices[0].message.content,
            lambda **ask: by_anthropic.messages.create(**ask, max_tokens=8).content[0].text,
            through_ollama,
        ]
        for ask in askers:
            for model in ALPHABETS:
                assert speaker_of(ask(model=model, messages=HELLO)) == model
                vector = by_openai.embeddings.create(model="vectors", input="a b").data[0].embedding
                assert by_ollama.embed("vectors", "a b").embeddings[0] == pytest.approx(vector, abs=1e-6)
                assert {entry.model for entry in by_ollama.ps().models} == {model, "vectors"}
        assert server.metric("model_loads_total") == 7


@pytest.mark.extra
def test_the_ollama_command_alternates_between_models_and_stops_them(shelf, for_one, tmp_path):
    with shelf.serve(*for_one, "-n", 8) as server:

        def command(*arguments):
            """Without the spinner, which is drawn in Braille."""
            return re.sub("[\u2800-\u28ff]", "", ollama_command(server.url, tmp_path, *arguments)).strip()

        first = server.say("early", HELLO)
        for model in [*ALPHABETS, *ALPHABETS]:
            assert speaker_of(command("run", model, "abc")) == model
            assert len(json.loads(command("run", "vectors", "a b"))) == 32
        command("run", "--keepalive", "-1s", "late", "abc")
        rows = {row.split()[0]: row for row in command("ps").splitlines()[1:]}
        assert rows.keys() == {"late", "vectors"} and "Forever" in rows["late"] and "minutes" in rows["vectors"]
        for model in rows:
            command("stop", model)
        assert server.loaded() == {}
        assert cached(server.say("early", followed(HELLO, first))) >= first["usage"]["total_tokens"] - 1


@pytest.mark.extra
def test_a_conversation_returns_whole_to_a_gpu(shelf):
    with shelf.serve(*SMALL, "--no-tune", device="vulkan") as server:
        first, _ = (server.say("early", HELLO, cache_salt=salt) for salt in ("parked", "kept"))
        expected = server.say("early", followed(HELLO, first), logprobs=True, cache_salt="kept")
        assert server.loaded()["early"]["size_vram"] > 0 and server.keep("early", 0) == "unload"
        reply = server.say("early", followed(HELLO, first), logprobs=True, cache_salt="parked")
        assert cached(reply) >= first["usage"]["total_tokens"] - 1
        assert chances_of(reply) == pytest.approx(chances_of(expected), abs=0.02)


@pytest.mark.parametrize("place", ["ram", "disk"])
def test_a_conversation_is_not_read_again_after_its_model_was_unloaded(shelf, roomy, for_one, tmp_path, place):
    on_disk = ("--state-dir", tmp_path, "--cache-ram", 0) if place == "disk" else ()
    with shelf.serve(*for_one, *on_disk) as server:
        histories, known = dict.fromkeys(ALPHABETS, HELLO), dict.fromkeys(ALPHABETS, 0)
        for turn in range(3):
            for model, messages in histories.items():
                reply, expected = (each.say(model, messages, logprobs=True) for each in (server, roomy))
                assert chances_of(reply) == pytest.approx(chances_of(expected), abs=0.02)
                assert cached(reply) >= known[model]
                histories[model], known[model] = followed(messages, reply), reply["usage"]["total_tokens"] - 1
            if turn == 1:
                assert server.keep("late", 0) == "unload"
                assert server.metric(f'cache_bytes{{place="{place}"}}') > 0
                assert server.metric('cache_bytes{place="device"}') == server.metric("models_loaded") == 0
                assert ".gguf" not in Path(f"/proc/{server.process.pid}/maps").read_text()
        assert server.metric("model_loads_total") == 6
        assert server.metric("generated_tokens_total") == 6 * 12


@pytest.mark.parametrize("place", ["ram", "disk"])
def test_all_models_share_one_bound_in_which_the_oldest_state_goes_first(shelf, roomy, for_one, tmp_path, place):
    limit = 256 << 10
    flags = (
        ("--cache-ram", "256K")
        if place == "ram"
        else ("--cache-ram", 0, "--state-dir", tmp_path, "--cache-disk", "256K")
    )
    with shelf.serve(*for_one, *flags) as server:
        for number in range(8):
            server.say("early", HELLO, cache_salt=str(number))
        for model in ("late", "early", "late", "early"):
            server.say(model, HELLO, cache_salt="latest")
            assert limit / 2 < server.metric(f'cache_bytes{{place="{place}"}}') <= limit
        repeated = [cached(roomy.say("early", HELLO, cache_salt=place)) for _ in range(2)][-1]
        for model in ("late", "early"):
            assert cached(server.say(model, HELLO, cache_salt="latest")) == repeated > 0
        assert cached(server.say("early", HELLO, cache_salt="0")) == 0
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= limit


def test_a_file_that_was_replaced_while_unloaded_starts_afresh(tmp_path):
    shelf = Shelf(tmp_path)
    with shelf.serve(*SMALL) as server:
        server.say("early", HELLO)
        server.keep("early", 0)
        shutil.copyfile(shelf.files["late"], shelf.files["early"])
        reply = server.chat(HELLO, model="early", max_tokens=8)
        assert (speaker_of(text_of(reply)), cached(reply)) == ("late", 0)


def test_a_file_is_loaded_by_the_path_that_it_has_now(tmp_path):
    """As in the Hugging Face cache, where each revision has its own link to the same blob."""
    shelf = Shelf(tmp_path)
    for name in ("old", "new"):
        shelf.files[name] = tmp_path / f"{name}.gguf"
        shelf.files[name].symlink_to(shelf.files["early"])
    with shelf.serve(*SMALL) as server:
        assert cached(server.chat(HELLO, model="old", max_tokens=1)) == 0
        server.keep("old", 0)
        shelf.files["old"].unlink()
        assert cached(server.chat(HELLO, model="new", max_tokens=1)) > 0


@pytest.mark.parametrize("flag", ["--drafter", "--mtp", "--mmproj"])
def test_a_flag_may_deny_all_models_a_file_but_not_give_them_one(ridge, shelf, flag):
    assert "suits only one model" in ridge.refusal("serve", flag, shelf.files["early"])
    with shelf.serve(*SMALL, flag, "none") as server:
        server.say("late", HELLO)


def test_a_template_on_the_command_line_is_read_once(shelf, tmp_path):
    (template := tmp_path / "chat.jinja").write_text("{{ messages[0].content }}")
    with shelf.serve(*SMALL, "--template", template) as server:
        template.unlink()
        assert [server.say(model, [user("c")])["usage"]["prompt_tokens"] for model in ALPHABETS] == [1, 1]


@pytest.mark.parametrize(
    ("given", "seconds"),
    [(600, 600), (90.5, 90.5), ("10m", 600), ("1h30m", 5400), ("120", 120), (-1, None), ("-1m", None), (1e30, None)],
)
def test_keep_alive_sets_the_expiry_and_lasts(roomy, given, seconds):
    assert roomy.keep("late", given) == "load"
    roomy.say("late", HELLO)
    expiry = datetime.fromisoformat(roomy.loaded()["late"]["expires_at"])
    assert expiry.year == 2262 if seconds is None else -60 < expiry.timestamp() - time.time() - seconds <= 1


@pytest.mark.parametrize("given", ["soon", "", "5 m", "1m30", True, [1]])
def test_a_keep_alive_that_is_no_time_is_refused(roomy, given):
    assert (
        "'keep_alive' is not understood"
        in roomy.json("/api/chat", {"model": "late", "keep_alive": given}, 400)["error"]
    )


@pytest.mark.parametrize("zero", [0, "0", "0s"])
def test_a_keep_alive_of_zero_unloads_after_the_reply(roomy, zero):
    ask = {"messages": HELLO, "options": {"num_predict": 4}, "stream": False, "keep_alive": zero}
    assert speaker_of(roomy.json("/api/chat", ask | {"model": "late"})["message"]["content"]) == "late"
    assert roomy.json("/api/embed", {"model": "vectors", "input": "a", "keep_alive": zero})["embeddings"]
    wait_for(lambda: not {"late", "vectors"} & roomy.loaded().keys())
    roomy.say("late", HELLO)
    assert datetime.fromisoformat(roomy.loaded()["late"]["expires_at"]).timestamp() > time.time() + 200


def test_an_idle_model_expires_but_a_busy_one_does_not(shelf):
    with shelf.serve("--keep-alive", 0.05, "-c", 1 << 18) as server:
        occupied = Occupied(server)
        server.say("late", HELLO)
        wait_for(lambda: list(server.loaded()) == ["early"])
        assert server.keep("early", 0) == "unload"
        assert all(b"error" not in occupied.response.readline() for _ in range(100))
        assert list(server.loaded()) == ["early"]
        occupied.end()
        wait_for(lambda: not server.loaded())


def test_requests_are_served_in_their_order_once_the_open_ones_have_ended(shelf, for_one_long):
    with shelf.serve(*for_one_long) as server, ThreadPoolExecutor() as pool:
        occupied = Occupied(server)
        leaving = server.send("/v1/chat/completions", {"model": "late", "messages": HELLO})
        wait_for(lambda: server.metric("requests_waiting") == 1)
        leaving.close()
        wait_for(lambda: server.metric("requests_waiting") == 0)
        server.say("early", HELLO)

        first = pool.submit(server.say, "late", HELLO)
        wait_for(lambda: server.metric("requests_waiting") == 1)
        later = []

        def is_held_back():
            """Until the server has seen that `late` needs the room, `early` still takes requests."""
            if not later or later[-1].done():
                later.append(pool.submit(server.say, "early", HELLO))
            time.sleep(0.1)
            return server.metric("requests_waiting") == 2

        wait_for(is_held_back)
        assert (server.metric("requests_running"), list(server.loaded())) == (1, ["early"])
        occupied.end()
        assert first.result() and later[-1].result()
        assert (server.metric("model_loads_total"), list(server.loaded())) == (3, ["early"])


@pytest.mark.extra
def test_requests_that_wait_for_their_model_get_keep_alives_and_then_their_answers(shelf, for_one_long):
    with shelf.serve(*for_one_long) as server:
        occupied = Occupied(server)
        ask = {"model": "late", "messages": HELLO, "max_tokens": 4}
        bodies = {
            "/v1/messages": ask | {"stream": True},
            "/v1/chat/completions": ask,
            "/api/chat": {"model": "late"},
            "/v1/completions": {"model": "late", "prompt": [1] * 300000, "stream": True},
        }
        connections = [server.send(path, body) for path, body in bodies.items()]
        streamed, whole, loading, too_long = responses = [connection.getresponse() for connection in connections]
        assert [response.status for response in responses] == [200] * 4
        assert streamed.readline() == b"event: message_start\n" and whole.read(1) == loading.read(1) == b" "
        assert list(server.loaded()) == ["early"]
        occupied.end()
        assert b"message_stop" in streamed.read() and b"context_length_exceeded" in too_long.read()
        assert speaker_of(text_of(json.load(whole))) == "late" and json.load(loading)["done_reason"] == "load"


def test_a_request_that_waits_for_its_model_counts_in_the_queue_and_hears_of_a_stop(shelf, for_one_long):
    with shelf.serve(*for_one_long, "--stop-timeout", 0, "--parallel", 1, "--queue", 1) as server:
        occupied = Occupied(server)
        waiting = server.send("/v1/chat/completions", {"model": "late", "messages": HELLO})
        wait_for(lambda: server.metric("requests_waiting") == 1)
        assert server.ask("/v1/embeddings", {"model": "vectors", "input": "a"}).status == 429
        server.process.send_signal(signal.SIGTERM)
        assert waiting.getresponse().status == 503 and b"is stopping" in occupied.response.read()
        assert server.process.wait(60) == 0


def test_a_model_that_fails_takes_no_other_down(for_one, tmp_path):
    shelf = Shelf(tmp_path)
    shelf.files["torn"] = tmp_path / "torn.gguf"
    shelf.files["torn"].write_bytes(shelf.files["late"].read_bytes()[:50000])
    shelf.files["huge"] = shelf.files["late"]
    vram = for_one[-2:]
    settings = (
        "".join(f"[models.{name}]\ncontext = 2048\n" for name in ALPHABETS) + "[models.huge]\ncontext = 1000000\n"
    )
    with shelf.serve(*SMALL[2:], *vram, settings=settings) as server:
        server.say("early", HELLO)
        for model, cause in {"torn": "torn.gguf", "huge": "--vram allows"}.items():
            refusal = server.json("/v1/chat/completions", {"model": model, "messages": HELLO, "stream": True}, 500)
            assert f"{model} cannot be loaded: " in refusal["error"]["message"] and cause in refusal["error"]["message"]
        assert (list(server.loaded()), server.metric("model_load_failures_total")) == (["early"], 2)

        vector = server.embed()
        os.utime(shelf.files["early"], (1, 1))
        assert server.embed() == vector
        refusal = server.json("/v1/chat/completions", {"model": "early", "messages": HELLO}, 500)
        assert "was changed while in use" in refusal["error"]["message"]
        server.say("early", HELLO)
        assert server.json("/health") == {"status": "ok"}


def test_a_model_that_fills_the_device_yields_to_a_small_one_until_a_prompt_needs_the_room(shelf, roomy):
    vram = roomy.size_of("early") + 4 * roomy.size_of("vectors")
    with shelf.serve("--prefill", 64, "--vram", f"{vram >> 10}K") as server:
        first = server.say("early", HELLO)
        longest = server.loaded()["early"]["context_length"]
        for _ in range(3):
            server.embed()
            assert cached(server.say("early", followed(HELLO, first))) >= first["usage"]["total_tokens"] - 1
        loaded = server.loaded()
        assert loaded.keys() == {"early", "vectors"} and server.metric("model_loads_total") == 3
        assert sum(model["size"] for model in loaded.values()) <= vram
        assert loaded["early"]["context_length"] < longest == server.json("/v1/models/early")["context_length"]

        too_long = server.json("/v1/completions", {"model": "early", "prompt": [1] * (longest + 1)}, 400)
        assert f"is {longest} tokens" in too_long["error"]["message"] and len(server.loaded()) == 2
        long = server.send("/v1/completions", {"model": "early", "prompt": [1] * (longest - 1), "stream": True})
        assert long.getresponse().status == 200
        wait_for(lambda: server.metric("requests_running") == 1 or "prompt " + str(longest - 1) in server.log())
        assert {name: model["context_length"] for name, model in server.loaded().items()} == {"early": longest}
        long.close()


@pytest.mark.extra
def test_a_short_soak(ridge, shelf):
    models = [*map(shelf.files.get, ALPHABETS), "--embedder", shelf.files["vectors"]]
    command = [sys.executable, ROOT / "tools" / "soak_models.py", ridge.path, *models, "--seconds", "2", "--cases", "4"]
    subprocess.run(command, check=True, timeout=300)
