"""The quantised caches against a numpy version of the same idea, and the memory plan as a user meets it."""

import json
import math

import gguf
import numpy as np
import pytest
from drafting import QUICK, reply, write_with_head
from serving import Server, cached, user

TOKENS = 96
BITS = {"asym4": 4, "asym3": 3, "asym2": 2}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_with_head(tmp_path_factory.mktemp("drafts") / "hybrid.gguf")


def best_levels(bits):
    """Lloyd's algorithm on the normal distribution."""
    levels = np.linspace(-2, 2, 2**bits)
    for _ in range(500):
        edges = np.r_[-30, (levels[1:] + levels[:-1]) / 2, 30]
        mass = np.diff([math.erf(edge / math.sqrt(2)) / 2 for edge in edges])
        levels = -np.diff(np.exp(-(edges**2) / 2)) / math.sqrt(2 * math.pi) / mass
    return levels


def through_q8_0(rows):
    kind = gguf.GGMLQuantizationType.Q8_0
    return gguf.dequantize(gguf.quantize(rows.astype(np.float32), kind), kind)


def through_levels(keys, bits, random):
    size = keys.shape[1]
    hadamard = np.array([[(-1) ** (i & j).bit_count() for j in range(size)] for i in range(size)])
    rotation = random.choice([-1, 1], size)[:, None] * hadamard / math.sqrt(size)
    length = np.linalg.norm(keys, axis=1, keepdims=True)
    levels = best_levels(bits)
    nearest = levels[np.abs((keys @ rotation / length * math.sqrt(size))[..., None] - levels).argmin(-1)]
    return nearest * length / np.linalg.norm(nearest, axis=1, keepdims=True) @ rotation.T


def normalised(rows):
    return rows / np.sqrt((rows**2).mean(1, keepdims=True) + 1e-6)


class OneHead:
    """A model whose logits are its one attention head's output, normalised. Four channels of its keys are loud."""

    def __init__(self, path, size):
        self.path, self.size, self.random = path, size, np.random.default_rng(size)
        self.table, self.query, self.key, self.value = self.random.normal(size=(4, size, size))
        self.table /= 100
        self.key[:4] *= 5
        for matrix in (self.query, self.key, self.value):
            matrix /= math.sqrt(size)
        ones, identity, zeros = np.ones(size), np.eye(size), np.zeros((size, size))
        tensors = {"token_embd": self.table, "output_norm": ones, "output": identity}
        layer = {"attn_norm": ones, "attn_q": self.query, "attn_k": self.key, "attn_v": self.value}
        layer |= {"attn_output": identity, "ffn_norm": ones, "ffn_gate": zeros, "ffn_up": zeros, "ffn_down": zeros}
        writer = gguf.GGUFWriter(path, "llama")
        writer.add_block_count(1)
        writer.add_context_length(TOKENS)
        writer.add_embedding_length(size)
        writer.add_feed_forward_length(size)
        writer.add_head_count(1)
        writer.add_layer_norm_rms_eps(1e-6)
        writer.add_rope_freq_base(1e4)
        for name, tensor in (tensors | {f"blk.0.{name}": tensor for name, tensor in layer.items()}).items():
            writer.add_tensor(f"{name}.weight", tensor.astype(np.float32))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()

    def turned(self, rows):
        angles = np.arange(TOKENS)[:, None] * 1e4 ** (-np.arange(0, self.size, 2) / self.size)
        return ((rows[:, 0::2] + 1j * rows[:, 1::2]) * np.exp(1j * angles)).view(np.float64)

    def logits(self, mode):
        stream = self.table[:TOKENS]
        queries, keys, values = (normalised(stream) @ matrix.T for matrix in (self.query, self.key, self.value))
        queries, keys = self.turned(queries), self.turned(keys)
        if mode is not None:
            keys = through_q8_0(keys) if mode == "q8" else through_levels(keys, BITS[mode], self.random)
            values = through_q8_0(values)
        weights = np.tril(np.exp(queries @ keys.T / math.sqrt(self.size)))
        return normalised(stream + weights / weights.sum(1, keepdims=True) @ values)


@pytest.mark.parametrize("size", [128, 256])
@pytest.mark.parametrize("device", ["cpu", pytest.param("vulkan", marks=pytest.mark.slow)])
def test_attention_errs_no_more_than_numpys(ridge, device, size, tmp_path):
    head = OneHead(tmp_path / "head.gguf", size)
    exact = head.logits(None)
    errors = {}
    for mode in ("f16", "q8", *BITS):
        errors[mode] = np.std(ridge.logits(head.path, range(TOKENS), "--device", device, "--kv", mode) - exact)
    for mode in ("q8", *BITS):
        theirs = np.mean([np.std(head.logits(mode) - exact) for _ in range(4)])
        assert 2 * errors["f16"] < errors[mode] <= 1.2 * theirs


def resumes(path, folder, *flags, device="cpu"):
    with Server(path, "--state-dir", folder, "-c", 256, *QUICK[device], *flags, device=device) as server:
        return cached(server.chat([user("a" * 99)], max_tokens=1)) > 0


def test_saved_state_belongs_to_one_kv_mode(model, tmp_path):
    modes = ["f16", "q8", "asym2", "int8", "asym2", "f16"]
    assert [resumes(model, tmp_path / "state", "--kv", mode) for mode in modes] == [False] * 3 + [True] * 3


@pytest.mark.slow
def test_saved_state_belongs_to_one_split(model, tmp_path):
    found = [resumes(model, tmp_path / "state", "--gpu-layers", layers, device="vulkan") for layers in (0, 1, 0)]
    assert found == [False, False, True]


def test_drafts_pass_through_layers_on_the_cpu(ridge, model):
    flags = ("--temp", 0, "--repeat-penalty", 1.5, "--kv", "q8")
    plain = reply(ridge, model, *flags, "--device", "cpu", "--spec", "off", length=30)
    split = reply(
        ridge, model, *flags, "--device", "vulkan", *QUICK["vulkan"], "--gpu-layers", 1, "--spec", 3, length=30
    )
    assert split["tokens"] == plain["tokens"]
    assert 0 < split["speculation"]["accepted"] < split["speculation"]["drafted"]


def test_inspect_counts_the_draft_head(ridge, model):
    def memory(*flags):
        return json.loads(ridge("inspect", model, "--device", "vulkan", "-c", 256, "--json", *flags).stdout)["memory"]

    drafting, plain = memory(), memory("--spec", "off")
    assert all(drafting[part] > plain[part] for part in ("weights", "kv", "scratch"))


def test_inspect_says_what_would_fit(ridge, smol_q4_0):
    def inspect(*flags):
        return ("inspect", smol_q4_0, "--device", "vulkan", "--vram", "200M", "-c", 8192, *flags)

    remedies = ridge.refusal(*inspect()).split("; ")[1]
    context, others = remedies.split("(")[1].split("), and so would ")
    assert [flag.split()[0] for flag in others.split(" or ")] == ["--kv", "--gpu-layers"]
    for flag in (context, *others.split(" or ")):
        memory = json.loads(ridge(*inspect(*flag.split(), "--json")).stdout)["memory"]
        assert sum(memory[part] for part in ("weights", "state", "scratch", "for_speed", "headroom")) <= 200 << 20
    assert "KV 95.6 MiB in q8" in ridge("inspect", smol_q4_0, "--device", "vulkan", "-c", 8192, "--kv", "q8").stdout
