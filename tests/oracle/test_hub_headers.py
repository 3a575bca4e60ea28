"""What Ridge learns of a model on the hub before it downloads the weights."""

import json

import flash_next
import gguf
import gguf_writer
import hfq_file
import numpy as np
import pytest
import tiny_models
from hub_user import FILE, FOLDER, User
from hybrid_model import write_hybrid
from mock_hub import Hub
from safetensors.numpy import load_file

CPU = ("--device", "cpu", "-t", 1, "--vram", "1G")
WIDE = 16384
# 12 MiB of weights, after a header that takes several requests.
LARGE_KEYS = {"qwen35.feed_forward_length": WIDE, "general.description": "x" * 600_000}
LARGE = {f"blk.{n}.ffn_{name}.weight": np.zeros((WIDE, 64), np.float16) for n in (0, 1) for name in ("gate", "up")}
LARGE |= {f"blk.{n}.ffn_down.weight": np.zeros((64, WIDE), np.float16) for n in (0, 1)}
FEW_BYTES = 3 << 20


@pytest.fixture
def hub():
    with Hub({}) as server:
        yield server


@pytest.fixture
def user(ridge, hub, tmp_path):
    (tmp_path / "temporary").mkdir()
    user = User(ridge, hub, tmp_path / "home")
    user.env["TMPDIR"] = tmp_path / "temporary"
    yield user
    assert not list(user.env["TMPDIR"].iterdir())


def large_gguf(folder, keys=None, tensors=None):
    return write_hybrid(folder / FILE, LARGE_KEYS | (keys or {}), LARGE | (tensors or {}))


def split_gguf(folder):
    """With llama3's RoPE divisors, for which zeros will not do."""
    rope = {"rope_type": "llama3", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 64}
    source = folder.parent / "source"
    tiny_models.write(source, "llama", rope_parameters=rope | {"low_freq_factor": 1.0, "high_freq_factor": 4.0})
    gguf_writer.write(folder / FILE, *gguf_writer.contents(source), split_max_tensors=8)
    return min(folder.iterdir())


def hfq_with_scales(folder):
    source = folder.parent / "source"
    tiny_models.write(source, "qwen3", hidden_size=256, intermediate_size=256, head_dim=64)
    tensors = {}
    for name, values in load_file(source / "model.safetensors").items():
        is_scaled = "mlp" in name
        tensors[name] = hfq_file.Tensor.of(values, hfq_file.MQ4 if is_scaled else hfq_file.F16)
        if is_scaled:
            tensors[name.replace(".weight", ".awq_scale.weight")] = hfq_file.Tensor.of(np.full(256, 2.0), hfq_file.F16)
    metadata = {"config": json.loads((source / "config.json").read_text()), "note": "x" * 200_000}
    return hfq_file.write(folder / "m.mq4", metadata, tensors)


def sharded_folder(folder):
    tiny_models.write(folder, "qwen3_5", shard_size="200KB")
    return folder


def folder_with_constants(folder):
    flash_next.write(folder)
    return folder


def publish(hub, tmp_path, write, *arguments):
    (folder := tmp_path / "published").mkdir()
    path = write(folder, *arguments)
    hub.files = {file.name: file.read_bytes() for file in folder.iterdir()}
    return path


@pytest.mark.parametrize("write", [large_gguf, split_gguf, hfq_with_scales, sharded_folder, folder_with_constants])
def test_inspect_says_of_the_headers_what_it_says_of_the_files(hub, user, tmp_path, write):
    path = publish(hub, tmp_path, write)
    for flags in (CPU, ("--tensors", "--metadata")):
        local, remote = (json.loads(user.run("inspect", model, "--json", *flags)) for model in (path, "owner/repo"))
        assert local | {"path": None} == remote | {"path": None}
    assert not user.cache.exists()


def test_only_the_header_is_fetched_to_size_a_model_or_to_tokenize(hub, user, tmp_path):
    path = publish(hub, tmp_path, large_gguf)
    assert "--vram allows 1.0 MiB" in user.run("inspect", "owner/repo", *CPU, "--vram", "1M", status=2)
    assert 600_000 < hub.storage.sent_bytes < FEW_BYTES
    (text := tmp_path / "text").write_text("abc de")
    assert user.run("tokenize", "owner/repo", "--text", text) == user.run("tokenize", path, "--text", text)
    assert not user.cache.exists()


def test_a_server_that_ignores_ranges_still_gives_its_header(hub, user, tmp_path):
    publish(hub, tmp_path, large_gguf)
    hub.faults = [lambda request, content: request.reply(200, content)] * 10
    assert json.loads(user.run("inspect", "owner/repo", "--json", *CPU))["path"] == f"owner/repo:{FILE}"


def test_a_model_that_passes_is_downloaded_and_runs(hub, user, tmp_path):
    path = publish(hub, tmp_path, large_gguf)
    flags = ("x", "-n", 5, "--temp", 0, *CPU)
    assert user.run("run", "owner/repo", *flags) == user.run("run", path, *flags)
    assert user.snapshot() == hub.files


@pytest.mark.parametrize("command", [("pull",), ("run", "x"), ("serve",)], ids=lambda command: command[0])
@pytest.mark.parametrize(
    ("keys", "tensors", "cause"),
    [
        ({"general.architecture": "mamba"}, {}, 'architecture "mamba"'),
        ({"tokenizer.ggml.pre": "unheard-of"}, {}, "unheard-of"),
        ({}, {"blk.0.ssm_out.weight": (np.zeros((64, 64), np.uint8), gguf.GGMLQuantizationType.I8)}, "stored as I8"),
    ],
    ids=["architecture", "tokenizer", "type"],
)
def test_a_file_that_cannot_run_is_not_downloaded(hub, user, tmp_path, command, keys, tensors, cause):
    publish(hub, tmp_path, large_gguf, keys, tensors)
    assert cause in user.run(command[0], "owner/repo", *command[1:], status=2)
    assert hub.storage.sent_bytes < FEW_BYTES and not user.stored.exists()


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model_type": "mamba"}, 'architecture "mamba"'),
        ({"model_type": "llama", "quantization_config": {"quant_method": "awq"}}, "owner/repo is quantised"),
    ],
)
def test_a_folder_is_refused_by_its_config_unless_the_pull_is_forced(hub, user, config, cause):
    hub.files = FOLDER | {"config.json": json.dumps(config).encode()}
    assert all(cause in user.run(command, "owner/repo", status=2) for command in ("pull", "run", "inspect"))
    assert not hub.storage.requests and not user.stored.exists()
    user.run("pull", "owner/repo", "--force")
    assert user.snapshot() == hub.files


def test_a_damaged_header_is_reported_by_its_name_on_the_hub(hub, user):
    hub.files = {FILE: b"<html>" + bytes(2 << 20)}
    assert user.run("pull", "owner/repo", status=2).startswith(f"ridge: owner/repo/{FILE} looks like a web page")


def test_mtp_takes_a_name_on_the_hub(hub, user, tmp_path):
    publish(hub, tmp_path, write_model_and_head)
    flags = ("x", "-n", 8, "--temp", 0, "--json", "--spec", 2, *CPU)
    with_head = json.loads(user.run("inspect", "owner/repo", "--mtp", "owner/repo", "--json", *CPU))
    assert (
        with_head["memory"]["weights"]
        > json.loads(user.run("inspect", "owner/repo", "--json", *CPU))["memory"]["weights"]
    )
    assert not user.cache.exists()
    remote = json.loads(user.run("run", "owner/repo", "--mtp", "owner/repo", *flags))
    assert user.snapshot() == hub.files
    local = json.loads(
        user.run("run", tmp_path / "published" / FILE, "--mtp", tmp_path / "published/mtp-m-Q8_0.gguf", *flags)
    )
    assert (remote["tokens"], remote["speculation"]["mtp"]) == (local["tokens"], local["speculation"]["mtp"])
    assert remote["speculation"]["mtp"]["drafted"] > 0


def write_model_and_head(folder):
    """The head is a copy of the attention layer."""
    stored = gguf.GGUFReader(write_hybrid(folder / FILE)).tensors
    head = {t.name.replace("blk.1.", "blk.2."): t.data for t in stored if t.name.startswith("blk.1.")}
    head |= {f"blk.2.nextn.{name}norm.weight": np.ones(64, np.float32) for name in "eh"}
    head["blk.2.nextn.eh_proj.weight"] = np.eye(64, 128, dtype=np.float32)
    gguf_writer.write(folder / "mtp-m-Q8_0.gguf", {"general.architecture": "qwen35"}, head)
