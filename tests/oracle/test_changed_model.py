"""A model's file is overwritten, cut short or replaced while Ridge has it loaded."""

import os
import shutil
import subprocess

import pytest
from hybrid_model import TURNS, write_hybrid
from serving import Server, cached

ASK = {"prompt": [*range(40, 140)], "max_tokens": 8, "temperature": 0}


def overwrite(model):
    with model.open("r+b") as file:
        file.seek(model.stat().st_size // 2)
        file.write(bytes(model.stat().st_size // 2))


def truncate(model):
    os.truncate(model, 0)


@pytest.fixture
def model(tmp_path):
    return write_hybrid(tmp_path / "model.gguf", {"tokenizer.chat_template": TURNS})


@pytest.mark.parametrize("change", [overwrite, truncate])
def test_the_server_stops_and_saves_nothing_of_it(model, tmp_path, device, change):
    original = shutil.copy(model, tmp_path / "original.gguf")
    with Server(model, "--state-dir", tmp_path / "state", "-c", 256, device=device) as server:
        change(model)
        # A software driver needs fewer kernels for one token.
        *before, last = server.events("/v1/completions", ASK if device == "cpu" else ASK | {"prompt": [40]})
        assert "was changed while in use" in last["error"]["message"]
        assert not any(choice["text"] for event in before for choice in event["choices"])
        assert server.process.wait(60) == 1
        assert f"{model} was changed while in use; " in server.log()
    if device == "cpu":
        with Server(original, "--state-dir", tmp_path / "state", "-c", 256) as server:
            assert cached(server.json("/v1/completions", ASK)) == 0


def test_a_rename_leaves_the_loaded_model_as_it_was(model, tmp_path):
    with Server(model) as server:
        expected = server.json("/v1/completions", ASK)["choices"]
        other = shutil.copy(model, tmp_path / "other.gguf")
        overwrite(other)
        other.rename(model)
        assert server.json("/v1/completions", ASK | {"cache_salt": "anew"})["choices"] == expected


@pytest.mark.parametrize("change", [overwrite, truncate])
def test_a_chat_stops(ridge, model, change):
    command = [ridge.path, "run", model, "--chat", "--device", "cpu", "-t", "1", "-n", "4"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as chat:
        print("abc", file=chat.stdin, flush=True)
        assert chat.stdout.readline().strip()
        change(model)
        reply, errors = chat.communicate("def\n", timeout=60)
    assert (chat.returncode, reply) == (1, "")
    assert "was changed while in use; " in errors
