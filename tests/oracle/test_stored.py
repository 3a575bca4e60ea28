"""What an earlier release stored opens whole and is used: saved state, converted models and the optimize ledger."""

import json
import lzma
import shutil
import tarfile
from dataclasses import replace

import numpy as np
import pytest
import samples
from comparing import SYNTHETIC_LIMIT, exact_logits, mean_kl
from hybrid_model import write_hybrid
from program import ROOT, Ridge
from saved_state import Conversation, StateFile
from toy_project import Toy

RELEASED = ROOT.parent / "shared" / "released" / "ridge-dbc8639.xz"
# Of a log probability. Another build or processor may round a cached key the other way.
ROUNDING = 0.02


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    if not RELEASED.exists():
        pytest.skip(f"needs the released binary at {RELEASED}")
    folder = tmp_path_factory.mktemp("released")
    (folder / "ridge").write_bytes(lzma.decompress(RELEASED.read_bytes()))
    (folder / "ridge").chmod(0o755)
    return Ridge(folder, folder / "ridge")


def from_scratch(folder, conversation):
    """The second turn's log probabilities without a cache, and the identity that state has on this machine."""
    with conversation.serve(folder, folder / "fresh") as server:
        reused, expected = conversation.second_turn(server)
    assert reused == 0
    return expected, StateFile.all_in(folder / "fresh")[0].identity


def resumed(folder, conversation, state):
    with conversation.serve(folder, state) as server:
        reused, found = conversation.second_turn(server)
    assert reused == conversation.length, server.log()
    return found


def read_sample(conversation):
    """Its pages and snapshots, and the name of the device that made them."""
    with tarfile.open(samples.STATES / f"{conversation}.tar.xz") as archive:
        contents = {member.name: archive.extractfile(member).read() for member in archive}
    device = contents.pop("device").decode()
    return [StateFile.parse(data) for data in contents.values()], device


@pytest.mark.parametrize("conversation", samples.CONVERSATIONS, ids=str)
@pytest.mark.extra_cases("vulkan", but="hybrid-f16|windowed-asym4")
def test_the_sample_of_saved_state_serves_the_next_turn(ridge, conversation, tmp_path):
    expected, identity = from_scratch(tmp_path, conversation)
    files, device = read_sample(conversation)
    assert {file.is_page for file in files} == {True, False}
    # The identity covers the device's name, so on another machine the files are signed again.
    is_elsewhere = device != samples.device_name(ridge, tmp_path, conversation)
    for file in files:
        (replace(file, identity=identity) if is_elsewhere else file).write_to(tmp_path / "state")
    np.testing.assert_allclose(resumed(tmp_path, conversation, tmp_path / "state"), expected, atol=ROUNDING)


@pytest.mark.parametrize("part", ["page", "snapshot"])
@pytest.mark.parametrize("model", ["hybrid", "windowed"])
def test_the_sample_feels_two_layers_changing_places(model, part, tmp_path):
    conversation = Conversation(model, "q8", "cpu")
    expected, identity = from_scratch(tmp_path, conversation)
    for file in read_sample(conversation)[0]:
        cut = len(file.state) // 2 if file.is_page == (part == "page") else 0
        replace(file, identity=identity, state=file.state[cut:] + file.state[:cut]).write_to(tmp_path / "state")
    assert np.abs(resumed(tmp_path, conversation, tmp_path / "state") - expected).max() > 5 * ROUNDING


@pytest.mark.parametrize("conversation", samples.CONVERSATIONS, ids=str)
@pytest.mark.extra_cases("vulkan")
def test_the_released_binarys_state_serves_the_next_turn(released, conversation, tmp_path):
    saved = samples.save_state(released, tmp_path, conversation)
    with conversation.serve(tmp_path, shutil.copytree(saved, tmp_path / "copy"), program=released.path) as server:
        _, expected = conversation.second_turn(server)
    np.testing.assert_allclose(resumed(tmp_path, conversation, saved), expected, atol=ROUNDING)


def assert_optimize_goes_on(ridge, toy):
    ledger = toy.folder / "work" / "ledger"
    _checksum, before = ledger.read_text().split("\n", 1)
    assert [entry[0] for entry in toy.ledger()] == ["kept", "reverted", "foundation"]
    ridge(*toy.optimize_flags([*samples.STEPS, "echo $(($(cat speed) + 30)) > speed"]), env=toy.env)
    assert before in ledger.read_text() and before in (toy.folder / "task").read_text()
    assert [entry[0] for entry in toy.ledger()[3:]] == ["kept"]
    assert (toy.kept("speed"), toy.kept("base")) == ("150", "1")


def test_optimize_goes_on_from_the_sample_of_a_ledger(ridge, tmp_path):
    toy = Toy(tmp_path)
    toy.git("clone", "--bare", samples.LEDGER / "repository.bundle", tmp_path / "work" / "repository")
    shutil.copy(samples.LEDGER / "ledger", tmp_path / "work")
    (tmp_path / "work" / "optimize.lock").touch()
    assert_optimize_goes_on(ridge, toy)


def test_optimize_goes_on_in_the_released_binarys_folder(ridge, released, tmp_path):
    toy = Toy(tmp_path)
    released(*toy.optimize_flags(samples.STEPS), env=toy.env)
    assert_optimize_goes_on(ridge, toy)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The rows of its ffn_down are whole blocks of every type."""
    random = np.random.default_rng(1)
    shapes = {"gate": (256, 64), "up": (256, 64), "down": (64, 256)}
    tensors = {
        f"blk.{layer}.ffn_{name}.weight": np.float32(random.normal(size=shape) / shape[1] ** 0.5)
        for layer in (0, 1)
        for name, shape in shapes.items()
    }
    return write_hybrid(tmp_path_factory.mktemp("source") / "m.gguf", {"qwen35.feed_forward_length": 256}, tensors)


@pytest.mark.parametrize("name", ["F16.gguf", "Q8_0.gguf", "Q4_0.gguf", "Q4_K_M.gguf", "m.hf4", "m.mq4"])
def test_the_released_binarys_conversions_open_whole(ridge, released, source, name, tmp_path):
    model = tmp_path / name
    released("convert", source, model)
    assert mean_kl(exact_logits(released, model, range(40)), exact_logits(ridge, model, range(40))) <= SYNTHETIC_LIMIT
    chat = ("run", model, "a bad cafe", "-n", 8, "--temp", 0, "--precision", "exact", "--device", "cpu", "--json")
    before, now = (json.loads(program(*chat).stdout) for program in (released, ridge))
    assert (now["read_tokens"], now["tokens"]) == (before["read_tokens"], before["tokens"])
