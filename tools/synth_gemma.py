#!/usr/bin/env python3
"""Writes a GGUF with a Gemma model's shapes, the type mix of Q4_K_M and random weights, for measuring speed.

It needs only numpy. The weights are random bits under fixed scales, so the model's text means nothing.
"""

import argparse
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import numpy as np

VOCABULARY = 262144
PERIOD = 6  # the last layer of so many sees everything
POOL_BYTES = 1 << 25


@dataclass(frozen=True)
class Type:
    id: int
    weights: int
    size: int
    scales_at: int = 0
    scales: tuple[float, ...] = ()  # f16; they give random codes a variance near 1


F32 = Type(0, 1, 4)
Q5_0 = Type(6, 32, 22, 0, (1 / 9.2,))
Q8_0 = Type(8, 32, 34, 0, (1 / 74,))
Q4_K = Type(12, 256, 144, 0, (1 / 250, 7.5 / 250))
Q6_K = Type(14, 256, 210, 208, (1 / 1370,))
Tensor = tuple[str, list[int], Type]  # extents are innermost first


@dataclass(frozen=True)
class Shape:
    architecture: str
    layers: int
    width: int
    feed_forward: int
    heads: int
    kv_heads: int
    full_kv_heads: int
    window: int = 1024
    experts: int = 0
    expert_width: int = 0
    own_input: int = 0
    borrowers: int = 0

    def is_windowed(self, layer: int) -> bool:
        return (layer + 1) % PERIOD != 0

    def head_size(self, windowed: bool) -> int:
        return 256 if windowed or self.architecture == "gemma3" else 512


PRESETS = {
    "gemma3-12b": Shape("gemma3", 48, 3840, 15360, 16, 8, 8),
    "gemma4-e4b": Shape("gemma4", 42, 2560, 10240, 8, 2, 2, window=512, own_input=256, borrowers=18),
    "gemma4-26b": Shape("gemma4", 30, 2816, 2112, 16, 8, 2, experts=128, expert_width=704),
    "gemma4-31b": Shape("gemma4", 60, 5376, 21504, 32, 16, 4),
}


def matrix(name: str, extents: list[int], finer: bool = False) -> Tensor:
    coarse, fine = (Q4_K, Q6_K) if extents[0] % 256 == 0 else (Q5_0, Q8_0)
    return f"{name}.weight", extents, fine if finer else coarse


def vectors(size: int, *names: str) -> list[Tensor]:
    return [(name if "." in name else f"{name}.weight", [size], F32) for name in names]


def layer_tensors(shape: Shape, layer: int) -> Iterator[Tensor]:
    d, edge, windowed = shape.width, shape.layers // 8, shape.is_windowed(layer)
    finer = layer < edge or layer >= 7 * shape.layers // 8 or (layer - edge) % 3 == 2
    size, kv_heads = shape.head_size(windowed), shape.kv_heads if windowed else shape.full_kv_heads
    yield from vectors(d, "attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm")
    yield from vectors(size, "attn_q_norm", "attn_k_norm")
    yield matrix("attn_q", [d, shape.heads * size])
    yield matrix("attn_k", [d, kv_heads * size])
    if kv_heads == shape.kv_heads:
        yield matrix("attn_v", [d, kv_heads * size], finer)
    yield matrix("attn_output", [shape.heads * size, d])
    yield matrix("ffn_gate", [d, shape.feed_forward])
    yield matrix("ffn_up", [d, shape.feed_forward])
    yield matrix("ffn_down", [shape.feed_forward, d], finer)
    if shape.architecture == "gemma4":
        yield from vectors(1, "layer_output_scale")
    if shape.experts:
        yield from vectors(d, "ffn_gate_inp.scale", "pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2")
        yield from vectors(shape.experts, "ffn_down_exps.scale")
        yield "ffn_gate_inp.weight", [d, shape.experts], F32
        yield matrix("ffn_gate_up_exps", [d, 2 * shape.expert_width, shape.experts])
        yield matrix("ffn_down_exps", [shape.expert_width, d, shape.experts], finer)
    if shape.own_input:
        yield from vectors(d, "post_norm")
        yield matrix("inp_gate", [d, shape.own_input])
        yield matrix("proj", [shape.own_input, d])


def model_tensors(shape: Shape) -> Iterator[Tensor]:
    yield matrix("token_embd", [shape.width, VOCABULARY], finer=True)
    yield from vectors(shape.width, "output_norm")
    if shape.architecture == "gemma4":
        yield from vectors(256, "rope_freqs")
    if shape.own_input:
        yield matrix("per_layer_token_embd", [shape.layers * shape.own_input, VOCABULARY], finer=True)
        yield matrix("per_layer_model_proj", [shape.width, shape.layers * shape.own_input])
        yield from vectors(shape.own_input, "per_layer_proj_norm")
    for layer in range(shape.layers):
        yield from ((f"blk.{layer}.{name}", extents, kind) for name, extents, kind in layer_tensors(shape, layer))


def settings(shape: Shape) -> dict[str, Any]:
    windowed = [shape.is_windowed(layer) for layer in range(shape.layers)]
    keys: dict[str, Any] = {
        "block_count": shape.layers,
        "context_length": 131072,
        "embedding_length": shape.width,
        "feed_forward_length": shape.feed_forward,
        "attention.head_count": shape.heads,
        "attention.head_count_kv": [shape.kv_heads if flag else shape.full_kv_heads for flag in windowed],
        "attention.layer_norm_rms_epsilon": 1e-6,
        "attention.sliding_window": shape.window,
        "rope.freq_base": 1e6,
    }
    for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
        keys |= {key: shape.head_size(False), f"{key}_swa": shape.head_size(True)}
    if shape.architecture == "gemma4":
        keys["attention.sliding_window_pattern"] = windowed
        keys["attention.shared_kv_layers"] = shape.borrowers
        keys["embedding_length_per_layer_input"] = shape.own_input
        keys |= {"rope.freq_base_swa": 1e4, "final_logit_softcapping": 30.0}
    if shape.experts:
        keys |= {"expert_count": shape.experts, "expert_used_count": 8}
        keys["expert_feed_forward_length"] = shape.expert_width
    tokens = ["<unk>", "<eos>", "<bos>", *(f"<0x{byte:02X}>" for byte in range(256))]
    words = range(len(tokens), VOCABULARY)
    return {f"{shape.architecture}.{key}": value for key, value in keys.items()} | {
        "general.architecture": shape.architecture,
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": tokens + [f"\u2581w{word}" for word in words],
        "tokenizer.ggml.token_type": [2, 3, 3] + [6] * 256 + [1] * len(words),
        "tokenizer.ggml.scores": [0.0] * VOCABULARY,
        "tokenizer.ggml.bos_token_id": 2,
        "tokenizer.ggml.eos_token_id": 1,
        "tokenizer.ggml.add_space_prefix": False,
    }


def encoded(value: Any) -> tuple[int, bytes]:
    """A value's GGUF type and its bytes."""
    if isinstance(value, list):
        kinds, parts = zip(*map(encoded, value), strict=True)
        return 9, struct.pack("<IQ", 5 if kinds[0] == 4 else kinds[0], len(value)) + b"".join(parts)
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value.encode())) + value.encode()
    kind, code = {bool: (7, "<?"), int: (4, "<I"), float: (6, "<f")}[type(value)]
    return kind, struct.pack(code, value)


def size_of(tensor: Tensor) -> int:
    return math.prod(tensor[1]) // tensor[2].weights * tensor[2].size


class Weights:
    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.pools: dict[tuple[Type, int], bytes] = {}

    def floats(self, name: str, extents: list[int]) -> bytes:
        values = self.random.standard_normal(math.prod(extents))
        if name == "rope_freqs.weight":
            values = np.where(np.arange(256) < 64, 1, 1e30)
        elif len(extents) == 1:
            values = (1 + 0.1 * values) * (0.35 if name.endswith(("q_norm.weight", "k_norm.weight")) else 1)
        return values.astype("<f4").tobytes()

    def pool(self, kind: Type, columns: int) -> memoryview:
        if (kind, columns) not in self.pools:
            blocks = np.frombuffer(bytearray(self.random.bytes(POOL_BYTES // kind.size * kind.size)), np.uint8)
            scales = (np.array(kind.scales) / math.sqrt(columns)).astype("<f2").view(np.uint8)
            blocks.reshape(-1, kind.size)[:, kind.scales_at : kind.scales_at + len(scales)] = scales
            self.pools[kind, columns] = blocks.tobytes()
        return memoryview(self.pools[kind, columns])

    def write(self, file: BinaryIO, tensor: Tensor) -> None:
        name, extents, kind = tensor
        if kind == F32:
            file.write(self.floats(name, extents))
            return
        pool, left = self.pool(kind, extents[0]), size_of(tensor)
        while left > 0:
            start = int(self.random.integers(len(pool) // kind.size // 2)) * kind.size
            left -= file.write(pool[start : start + left])


def write(path: str, shape: Shape) -> None:
    keys, tensors, weights = settings(shape), list(model_tensors(shape)), Weights()
    with open(path, "wb") as file:
        file.write(b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(keys)))
        for key, value in keys.items():
            kind, data = encoded(value)
            file.write(encoded(key)[1] + struct.pack("<I", kind) + data)
        offset = 0
        for tensor in tensors:
            name, extents, stored = tensor
            file.write(
                encoded(name)[1] + struct.pack(f"<I{len(extents)}QIQ", len(extents), *extents, stored.id, offset)
            )
            offset += size_of(tensor) + -size_of(tensor) % 32
        file.write(bytes(-file.tell() % 32))
        for tensor in tensors:
            weights.write(file, tensor)
            file.write(bytes(-file.tell() % 32))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", choices=PRESETS)
    parser.add_argument("path")
    parser.add_argument("--layers", type=int, help=f"fewer than the model has; a multiple of {PERIOD}")
    arguments = parser.parse_args()
    shape = PRESETS[arguments.preset]
    if arguments.layers:
        shape = replace(shape, layers=arguments.layers, borrowers=min(shape.borrowers, arguments.layers - PERIOD))
    write(arguments.path, shape)


if __name__ == "__main__":
    main()
