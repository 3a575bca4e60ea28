"""Fixtures for the tests that run the built program and compare it with other implementations."""

import hashlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

import gguf_writer
import numpy as np
import pytest
from api_cases import serve_scripts
from empty_home import move_home
from huggingface_hub import hf_hub_download
from program import Ridge
from rendering import SentRequests

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOL_FILES = [
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
]


def pytest_configure(config):
    home = tempfile.TemporaryDirectory(prefix="home-", ignore_cleanup_errors=True)
    config.add_cleanup(home.cleanup)
    move_home(Path(home.name))
    if "not extra" in config.option.markexpr:
        SentRequests.most = 30


def pytest_pycollect_makemodule(module_path):
    """Importing a test file would collect its tests twice, and tie the two files together."""
    if found := re.search(r"^\s*(?:from|import) (test_\w+|conftest)", module_path.read_text(), re.MULTILINE):
        raise pytest.UsageError(f"{module_path.name} imports {found[1]}; move what they share into a helper module")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for mark in item.iter_markers("extra_cases"):
            case, but = item.callspec.id, mark.kwargs.get("but")
            if re.search(mark.args[0], case) and not (but and re.search(but, case)):
                item.add_marker("extra")


@pytest.fixture(scope="session")
def ridge(tmp_path_factory):
    assert Ridge.path.exists(), "run ./dev build first"
    return Ridge(tmp_path_factory.mktemp("ridge"))


@pytest.fixture(params=["cpu", "vulkan"])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Recites the scripts of api_cases.py."""
    with serve_scripts(tmp_path_factory.mktemp("apis")) as running:
        yield running


@pytest.fixture(scope="session")
def smol_folder():
    """SmolLM2-135M-Instruct as published, in the Hugging Face cache."""
    # By name, since a mirror of the hub may fail to list a revision's files.
    folders = {Path(hf_hub_download(SMOL, name)).parent for name in SMOL_FILES}
    assert len(folders) == 1, "the model changed during the download; run the tests again"
    return folders.pop()


def cached(name, folder, write):
    """A file made from a snapshot, kept until the snapshot or the converter changes."""
    key = hashlib.sha256(folder.name.encode() + Path(gguf_writer.__file__).read_bytes()).hexdigest()[:12]
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ridge" / "models" / key / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        write(partial)
        partial.rename(path)
    return path


@pytest.fixture(scope="session")
def smol_f16(smol_folder):
    return cached("smol-f16.gguf", smol_folder, lambda path: gguf_writer.convert(smol_folder, path, np.float16))


@pytest.fixture(scope="session")
def smol_q4_0(smol_folder, smol_f16):
    def quantise(path):
        subprocess.run(["llama-quantize", smol_f16, path, "Q4_0"], check=True, capture_output=True)

    return cached("smol-q4_0.gguf", smol_folder, quantise)
