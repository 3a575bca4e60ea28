"""A running model's vision tower: each image is encoded once, shares state with no other, and has its memory."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from many_models import Shelf
from seeing import answer, plain, png, showing, write_seeing
from serving import Server, cached, user

ENCODED = "images_encoded_total"
REPLY = {"role": "assistant", "content": "A picture."}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_seeing(tmp_path_factory.mktemp("seeing"))


def serve(model, *flags, **options):
    return Server(model, "-c", 4096, "--spec", "off", *flags, checks_prompts=False, **options)


@pytest.fixture(scope="module")
def server(files):
    with serve(files[0]) as running:
        yield running


def same(reply, other):
    return np.allclose(reply["chances"], other["chances"], rtol=0, atol=2e-5)


def conversation(shades):
    return [message for shade in shades for message in (showing(plain(shade)), REPLY)][:-1]


def test_images_that_differ_in_one_pixel_get_their_own_answers(server):
    white, dotted = plain(1, (12, 12)), plain(1, (12, 12))
    dotted.putpixel((11, 11), (255, 0, 0))
    before = server.metric(ENCODED)
    first, second = (answer(server, [showing(image)]) for image in (white, dotted))
    assert server.metric(ENCODED) == before + 2
    assert not same(first, second) and cached(second) <= len("_user\n_")
    for image, reply in ((white, first), (dotted, second)):
        assert same(answer(server, [showing(image)]), reply)
        assert same(answer(server, [showing(image)], cache_salt=str(image.getpixel((11, 11)))), reply)
    assert server.metric(ENCODED) == before + 4  # a salt shares nothing


def test_ten_screenshots_are_encoded_once_each_across_turns_and_restarts(files, tmp_path):
    with serve(files[0], "--state-dir", tmp_path) as server:
        earlier = 0
        for count in range(1, 11):
            reply = answer(server, conversation(range(count)))
            assert cached(reply) >= earlier - len("_assistant\n") and server.metric(ENCODED) == count
            earlier = reply["usage"]["prompt_tokens"]
    with serve(files[0], "--state-dir", tmp_path) as server:
        messages = [*conversation(range(10)), REPLY, user("And now?")]
        reply = answer(server, messages)
        assert cached(reply) >= earlier - len("_assistant\n") and server.metric(ENCODED) == 0
        assert same(answer(server, messages, cache_salt="afresh"), reply)


def test_an_image_is_not_encoded_again_when_the_text_before_it_changes(server):
    answer(server, [showing(plain(30))])
    before = server.metric(ENCODED)
    messages = [{"role": "system", "content": "Be brief."}, showing(plain(30))]
    reply = answer(server, messages)
    assert cached(reply) < 8 and server.metric(ENCODED) == before
    assert same(answer(server, messages, cache_salt="changed"), reply)


def test_clients_at_once_each_get_the_answer_to_their_own_image(server):
    requests = [[showing(plain(40 + number % 4, (320, 64 * (1 + number % 4))), str(number))] for number in range(8)]
    before = server.metric(ENCODED)
    with ThreadPoolExecutor(len(requests)) as threads:
        replies = list(threads.map(lambda messages: answer(server, messages), requests))
    assert server.metric(ENCODED) == before + 4
    for messages, reply in zip(requests, replies, strict=True):
        assert same(answer(server, messages, cache_salt="alone"), reply)


def test_another_tower_keeps_the_saved_state_of_text_but_not_of_images(files, tmp_path):
    model, tower = files
    other = tmp_path / "other.gguf"
    other.write_bytes(tower.read_bytes()[:-4] + np.float32(3).tobytes())
    words, picture = [user("Some words. " * 30)], [showing(plain(50))]
    state = ("--state-dir", tmp_path / "state")
    with serve(model, *state, "--mmproj", "none") as server:
        answer(server, words)
    with serve(model, *state) as server:
        assert cached(answer(server, words)) > 300
        first = answer(server, picture)
    with serve(model, *state, "--mmproj", other) as server:
        assert cached(answer(server, words)) > 300
        assert not same(answer(server, picture), first) and server.metric(ENCODED) == 1


def test_a_model_sees_again_after_it_was_unloaded(server):
    first = answer(server, [showing(plain(60))])
    before = server.metric(ENCODED)
    assert server.json("/api/generate", {"model": "model", "keep_alive": 0})["done_reason"] == "unload"
    assert same(answer(server, [showing(plain(60))]), first) and server.metric(ENCODED) == before
    answer(server, [showing(plain(61))])
    assert server.metric(ENCODED) == before + 1 and server.metric("model_loads_total") == 2


def test_a_model_that_shares_its_device_keeps_the_room_for_its_tower(files, tmp_path):
    shelf = Shelf(tmp_path)
    shelf.files["seeing"] = files[0]
    flags, settings = ("--parallel", 1, "--prefill", 64), "[models.early]\ncontext = 2048\n"
    with shelf.serve(*flags, "--cache-vram", 0, settings=settings) as server:
        limit = (server.size_of("seeing") >> 10) + 100
    with shelf.serve(*flags, "--vram", f"{limit}K", settings=settings) as server:
        server.keep("early", -1)
        answer(server, [showing(plain(1))], model="seeing")
        loaded = server.loaded()
        assert server.metric(ENCODED) == 1 and "at most" not in server.log()
        assert loaded["seeing"]["context_length"] < 32768
        assert loaded["seeing"]["size"] + loaded["early"]["size"] <= limit << 10


@pytest.mark.extra
def test_a_gpu_and_run_answer_as_the_server_does_on_the_cpu(ridge, files, server, tmp_path):
    expected = answer(server, [showing(plain(70))])
    with serve(files[0], "--gpu-layers", 1, "--prefill", 32, "--no-tune", device="vulkan") as split:
        assert answer(split, [showing(plain(70))])["chances"] == pytest.approx(expected["chances"], abs=0.02)
    (tmp_path / "a.png").write_bytes(png(plain(70)))
    flags = ["--image", tmp_path / "a.png", "--device", "cpu", "--temp", 0, "-n", 4, "--json"]
    reply = json.loads(ridge("run", files[0], "What is this?", *flags).stdout)
    assert reply["read_tokens"] == expected["usage"]["prompt_tokens"]
    assert reply["reply"] == expected["choices"][0]["message"]["content"]


def test_a_found_tower_yields_to_the_model_when_memory_is_short(ridge, files):
    model, tower = files

    def plan(*flags):
        done = ridge("inspect", model, "--device", "cpu", "-t", 1, "--json", *flags)
        return json.loads(done.stdout) | {"notes": done.stderr}

    whole, blind = plan(), plan("--mmproj", "none")
    room = whole["memory"]["vision_tower"]
    assert whole["vision_tower"]["max_tokens"] == 4096 and blind["memory"]["vision_tower"] == 0 < room
    need = sum(blind["memory"][part] for part in ("weights", "state", "scratch"))
    smaller = plan("--vram", f"{(need + room * 3 // 4) >> 10}K")
    assert (smaller["vision_tower"]["max_tokens"], smaller["context"]) == (2048, blind["context"])
    assert "at most 2048 tokens" in smaller["notes"]

    tight = ("--vram", f"{(need >> 10) + 64}K")
    without = plan(*tight, "--prefill", 512)
    assert (without["vision_tower"], without["context"]) == (None, blind["context"]) and "left out" in without["notes"]
    assert "vision tower" in ridge.refusal("inspect", model, "--device", "cpu", *tight, "-c", 32768, "--mmproj", tower)

    with serve(model, "--vram", f"{room >> 13}K", "--parallel", 1, "--prefill", 32) as server:
        assert "left out" in server.log() and answer(server, [user("Hello")])["chances"]
        assert "vision" not in server.json("/api/show", {"model": "model"})["capabilities"]
        assert answer(server, [showing(plain(1))])["chances"] and server.metric(ENCODED) == 0
