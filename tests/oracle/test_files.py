"""Model files as they come: every weight type, split sets, and the ways in which a file is wrong."""

import json
import os
import resource
import shutil
import struct
import subprocess

import gguf
import gguf_writer
import numpy as np
import pytest
import tiny_models
from gguf import GGMLQuantizationType as Type

TOKENS = range(40, 60)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"5a" * 32 + b"\nsize 269060552\n"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A sharded folder whose rows are wide enough for every block type."""
    folder = tmp_path_factory.mktemp("original")
    sizes = {"hidden_size": 256, "intermediate_size": 256, "num_attention_heads": 4}
    tiny_models.write(folder, "llama", shard_size="1MB", **sizes)
    return folder


@pytest.fixture(scope="module")
def whole(original, tmp_path_factory):
    return gguf_writer.convert(original, tmp_path_factory.mktemp("whole") / "model.gguf")


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "folder")


@pytest.fixture
def altered(original, tmp_path):
    """Writes the GGUF with other keys or tensors; None removes one."""

    def write(keys=(), tensors=(), **options):
        merged = (old | dict(new) for old, new in zip(gguf_writer.contents(original), (keys, tensors), strict=True))
        kept = ({name: value for name, value in members.items() if value is not None} for members in merged)
        gguf_writer.write(tmp_path / "altered.gguf", *kept, **options)
        return tmp_path / "altered.gguf"

    return write


@pytest.fixture
def logits(ridge):
    return lambda model: ridge.logits(model, TOKENS, "--device", "cpu", "--precision", "exact")


@pytest.fixture
def refusal(ridge):
    return lambda model: ridge.refusal("run", model, "Hello", "--device", "cpu")


@pytest.mark.parametrize("kind", ["F16", "BF16", "Q8_0", "Q4_0", "Q5_0", "Q4_K", "Q5_K", "Q6_K"])
def test_weights_decode_as_in_the_gguf_package(logits, whole, altered, kind, tmp_path):
    quantised = tmp_path / "quantised.gguf"
    subprocess.run(["llama-quantize", "--pure", whole, quantised, kind, "1"], check=True, capture_output=True)
    tensors = gguf.GGUFReader(quantised).tensors
    assert {tensor.tensor_type for tensor in tensors} == {Type.F32, Type[kind]}
    decoded = {tensor.name: gguf.quants.dequantize(tensor.data, tensor.tensor_type) for tensor in tensors}
    # Rounding can tip a key or a value to its neighbour in the f16 cache.
    np.testing.assert_allclose(logits(quantised), logits(altered(tensors=decoded)), rtol=0, atol=2e-3)


def split(whole, folder, *options):
    command = ["llama-gguf-split", "--split-max-tensors", "8", *options, whole, folder / "set"]
    subprocess.run(command, check=True, capture_output=True)
    return sorted(folder.glob("set-*.gguf"))


@pytest.mark.parametrize(("options", "ending"), [([], ".gguf"), (["--no-tensor-first-split"], ".GGUF")])
def test_any_part_opens_a_split_model(logits, whole, options, ending, tmp_path):
    parts = [part.rename(part.with_suffix(ending)) for part in split(whole, tmp_path, *options)]
    assert len(parts) >= 3
    expected = logits(whole)
    for part in parts:
        np.testing.assert_array_equal(logits(part), expected)


def test_a_missing_or_misnamed_part_is_named(refusal, whole, tmp_path):
    first, second, third = split(whole, tmp_path)
    moved = second.rename(tmp_path / "renamed.gguf")
    assert f"part 2 of 3 is missing: {second}" in refusal(third)
    assert "is one of 3 parts" in refusal(moved)
    shutil.copy(third, second)
    assert f"{second} is not part 2 of 3" in refusal(first)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"GG", "is cut short"),
        (LFS_POINTER, "Git LFS pointer, and the 269060552 bytes"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "looks like a web page"),
        (b'{"error": "Entry not found"}', "looks like JSON"),
        (b"PK\3\4" + bytes(40), "PyTorch checkpoint"),
        (bytes(4096), "unfinished download"),
        (b"\x1b[2J\n\xff", 'starts with "\\x1b[2J\\n\\xff"'),
        (b"GGUF" + struct.pack("<IQQ", 9, 0, 0), "GGUF version 9"),
        (b"GGUF" + struct.pack(">IQQ", 3, 0, 0), "big-endian"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_kind_of_file_is_described(refusal, content, cause, tmp_path):
    path = tmp_path / "model.gguf"
    path.write_bytes(content)
    line = refusal(path)
    assert str(path) in line and cause in line


def test_a_damaged_file_is_refused_before_a_device_is_opened(ridge, whole, tmp_path):
    (cut := tmp_path / "cut.gguf").write_bytes(whole.read_bytes()[:-1234])
    options = {"env": {"VK_DRIVER_FILES": tmp_path / "no-driver.json"}}
    assert "Vulkan" in ridge.refusal("run", whole, "Hello", "--device", "vulkan", **options)
    assert "1234 of its" in ridge.refusal("run", cut, "Hello", "--device", "vulkan", **options)


@pytest.mark.parametrize(
    "header",
    [
        b"GGUF" + struct.pack("<IQQ", 3, 1 << 60, 0),
        b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 1 << 40),
        b"GGUF" + struct.pack("<IQQQsIIQ", 3, 0, 1, 1, b"k", 9, 8, 1 << 31),
        b"GGUF" + struct.pack("<IQQQsIIQ", 3, 0, 1, 1, b"k", 9, 8, 1 << 22),
        b"HFQM" + struct.pack("<IIIQQ", 1, 5, 1, 32, 4096) + b'{"config":[' + b"[]," * (1 << 22),
    ],
    ids=["tensors", "key", "list", "longest list", "metadata"],
)
def test_absurd_lengths_cost_little_memory(ridge, header, tmp_path):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))

    (path := tmp_path / "crafted").write_bytes(header)
    os.truncate(path, 1 << 36)  # sparse, so that no length is refused only for passing the file's end
    done = subprocess.run([ridge.path, "inspect", path], preexec_fn=limit_memory, capture_output=True, timeout=60)
    assert done.returncode == 2 and str(path).encode() in done.stderr, done.stderr


def test_a_path_that_holds_no_model(refusal, whole, tmp_path):
    assert "does not exist" in refusal(tmp_path / "absent.gguf")
    assert "holds no weights" in refusal(tmp_path)
    assert f"give one of them, such as {whole}" in refusal(whole.parent)
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in refusal(tmp_path / "pipe")


def test_a_cut_file_says_how_much_is_missing(refusal, whole, folder, tmp_path):
    copy = shutil.copy(whole, tmp_path / "cut.gguf")
    for model, file in [(copy, copy), (folder, max(folder.glob("*.safetensors")))]:
        size = file.stat().st_size
        os.truncate(file, size - 1234)
        assert f"{file} is cut short: 1234 of its {size} bytes are missing" in refusal(model)
        os.truncate(file, 60)
        assert f"{file} is cut short: it ends inside its header" in refusal(model)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"general.architecture": "mamba"}, 'architecture "mamba"'),
        ({"general.architecture": "clip"}, "vision projector"),
        ({"llama.block_count": None}, "lacks the setting llama.block_count"),
        ({"llama.block_count": "two"}, 'llama.block_count is "two"'),
        ({"llama.block_count": 3}, "lacks the tensor blk.2."),
        ({"llama.block_count": 1}, "tensor blk.1."),
        ({"llama.feed_forward_length": 512}, "is 256 x 256, but the model's settings call for 512 x 256"),
        ({"llama.attention.head_count_kv": 3}, "does not divide"),
        ({"llama.attention.key_length": 512}, "up to 256"),
        ({"llama.expert_count": 8}, "only as a dense model"),
        ({"llama.rope.scaling.type": "longrope"}, "longrope"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_gguf_that_ridge_would_compute_wrongly_is_refused(refusal, altered, keys, cause):
    assert cause in refusal(altered(keys))


def test_tensors_that_ridge_cannot_use_are_named(ridge, refusal, altered):
    name = "blk.1.ffn_up.weight"
    path = altered(tensors={name: (np.zeros((256, 292), np.uint8), Type.Q8_K)})
    assert f"{name} is stored as Q8_K" in refusal(path)
    assert "Q8_K" in ridge("inspect", path, "--tensors").stdout

    entry = name.encode() + struct.pack("<IQQ", 2, 256, 256)
    path.write_bytes(path.read_bytes().replace(entry + struct.pack("<I", Type.Q8_K), entry + struct.pack("<I", 999)))
    assert f"{name} is stored as type 999" in refusal(path)
    path.write_bytes(path.read_bytes().replace(entry + struct.pack("<I", 999), entry + struct.pack("<I", Type.Q4_0)))
    assert f"{name} has more data than its type" in refusal(path)
    path = altered(tensors={name: np.zeros((256, 256), np.int8)})
    path.write_bytes(path.read_bytes().replace(entry + struct.pack("<I", Type.I8), entry + struct.pack("<I", 43)))
    assert f"{name} is stored as F8_E4M3" in refusal(path)
    assert "blk.1.ffn_up.scale" in refusal(altered(tensors={"blk.1.ffn_up.scale": np.ones(1, np.float32)}))
    assert "not finite" in refusal(altered(tensors={"output_norm.weight": np.full(256, np.nan, np.float32)}))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "gpt2"}, 'architecture "gpt2"'),
        ({"model_type": "mistral4"}, 'architecture "mistral4"'),
        ({"embedding_multiplier": 12.0}, "embedding_multiplier = 12"),
        ({"no_rope_layers": [1, 0]}, "no_rope_layers = [1, 0]"),
        ({"use_bidirectional_attention": True}, "causal attention"),
        ({"hidden_act": "gelu"}, "only silu"),
        ({"quantization_config": {"quant_method": "awq"}}, "another engine (awq)"),
        ({"use_sliding_window": True, "sliding_window": 16, "max_window_layers": 0}, "sliding window"),
        ({"rope_parameters": {"rope_type": "dynamic", "factor": 2}}, "dynamic"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_folder_that_ridge_would_compute_wrongly_is_refused(refusal, folder, changes, cause):
    tiny_models.edit_json(folder / "config.json", **changes)
    assert cause in refusal(folder)


def test_a_damaged_folder_names_the_file(refusal, folder):
    (folder / "config.json").write_text('{"model_type": "lla')
    assert "config.json is damaged" in refusal(folder)
    (folder / "config.json").unlink()
    assert "has no config.json" in refusal(folder)

    shard = min(folder.glob("*.safetensors"))
    shard.write_bytes(LFS_POINTER)
    assert f"{shard} is a Git LFS pointer" in refusal(folder)
    shard.unlink()
    assert f"has no {shard.name}" in refusal(folder)
    tiny_models.edit_json(folder / "model.safetensors.index.json", weight_map={"a": "../other.safetensors"})
    assert "is not a safetensors file of its folder" in refusal(folder)


def test_a_configuration_that_was_edited_by_hand(logits, refusal, original, folder):
    config = folder / "config.json"
    text = config.read_text()
    config.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode() + b"\r\n\r\n")
    np.testing.assert_array_equal(logits(folder), logits(original))
    config.write_text(text, encoding="utf-16")
    assert "UTF-16 text, not a JSON object; save it as UTF-8" in refusal(folder)
    config.write_text('{\n  "model_type": "llama",\n}\n')
    assert "syntax error at line 3" in refusal(folder)
    for layers, cause in [(2.0, "is 2, with a decimal point"), ("2", 'is "2", in quotes')]:
        config.write_text(json.dumps(json.loads(text) | {"num_hidden_layers": layers}))
        assert f"num_hidden_layers {cause}" in refusal(folder)


def test_a_shard_opens_its_folder(logits, original):
    np.testing.assert_array_equal(logits(max(original.glob("*.safetensors"))), logits(original))


def test_sampling_defaults_are_the_published_ones(ridge, folder, altered):
    def sampling(model):
        found = json.loads(ridge("inspect", model, "--device", "cpu", "--json").stdout)["sampling"]
        return found["temperature"], found["top_k"], found["top_p"]

    published = {"general.sampling.temp": 0.25, "general.sampling.top_k": 7, "general.sampling.top_p": 0.5}
    assert sampling(altered(published)) == (0.25, 7, 0.5)
    tiny_models.edit_json(folder / "generation_config.json", do_sample=True, temperature=0.25, top_k=7, top_p=0.5)
    assert sampling(folder) == (0.25, 7, 0.5)
    tiny_models.edit_json(folder / "generation_config.json", do_sample=False)
    assert sampling(folder)[0] == 0
