"""Writes GGUF files of any size with seeded random weights, as fast as the disk takes them."""

import math
import os
import struct
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

ALIGNMENT, POOL_BYTES = 32, 1 << 25


class Kind(NamedTuple):
    number: int
    weights: int  # of a block
    size: int
    scale_at: int = 0
    deviation: float = 1  # of random codes under a scale of 1


KINDS = {
    "F32": Kind(0, 1, 4),
    "F16": Kind(1, 1, 2),
    "Q4_0": Kind(2, 32, 18, 0, 4.6),
    "Q8_0": Kind(8, 32, 34, 0, 74),
    "Q4_K": Kind(12, 256, 144, 0, 260),
    "Q6_K": Kind(14, 256, 210, 208, 1370),
    "IQ3_XXS": Kind(18, 256, 98, 0, 143),
    "IQ4_NL": Kind(20, 32, 18, 0, 68),
    "MXFP4": Kind(39, 32, 17, 0, 2.9),
    "Q2_0": Kind(42, 64, 18, 0, 0.71),
}


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]  # fastest first
    kind: str = "F32"
    gain: float = 1  # on the weights

    def size(self) -> int:
        return math.prod(self.shape) // KINDS[self.kind].weights * KINDS[self.kind].size


def string(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def encoded(value: Any) -> bytes:
    if isinstance(value, np.ndarray):
        return (
            struct.pack("<IIQ", 9, {"int32": 5, "float32": 6, "uint64": 10}[value.dtype.name], value.size)
            + value.tobytes()
        )
    if isinstance(value, list):
        return struct.pack("<IIQ", 9, 8, len(value)) + b"".join(map(string, value))
    if isinstance(value, bool):
        return struct.pack("<I?", 7, value)
    if isinstance(value, str):
        return struct.pack("<I", 8) + string(value)
    return struct.pack("<If", 6, value) if isinstance(value, float) else struct.pack("<II", 4, value)


def header_of(keys: dict[str, Any], tensors: list[Tensor], offsets: list[int]) -> bytes:
    parts = [b"GGUF", struct.pack("<IQQ", 3, len(tensors), len(keys))]
    parts += (string(key) + encoded(value) for key, value in keys.items())
    for (name, shape, kind, _), offset in zip(tensors, offsets, strict=False):
        parts += (string(name), struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, KINDS[kind].number, offset))
    header = b"".join(parts)
    return header + bytes(-len(header) % ALIGNMENT)


def byte_level_tokens(count: int) -> list[str]:
    """The characters that stand for bytes, the result of the merge "t h", and numbered words."""
    tokens = [chr(code) for code in range(33, 324) if not 127 <= code <= 160 and code != 173] + ["th"]
    return tokens + [f"Ġ{number}" for number in range(len(tokens), count)]


def block_pool(name: str, columns: int, gain: float) -> np.ndarray:
    """Random blocks, whose weights make a product `gain` times as large as its input."""
    kind, random = KINDS[name], np.random.default_rng(columns)
    if name == "F16":
        values = random.standard_normal((POOL_BYTES, 1), np.float32) * np.float32(gain * columns**-0.5)
        return values.astype("<f2").view(np.uint8)
    blocks = random.integers(256, size=(2 * POOL_BYTES // kind.size, kind.size), dtype=np.uint8)
    if name == "Q2_0":  # its fourth code has no opposite
        blocks &= ~((blocks & (blocks >> 1) & 0x55) << 1)
    scale = gain * columns**-0.5 / kind.deviation
    if name == "MXFP4":  # one of the two powers of two around the scale
        blocks[:, 0] = 127 + math.floor(math.log2(scale)) + blocks[:, 0] % 2
        return blocks
    # Q4_K's second factor takes the codes' mean away.
    factors = np.array([scale, 7.5 * scale] if name == "Q4_K" else [scale], "<f2").view(np.uint8)
    blocks[:, kind.scale_at : kind.scale_at + len(factors)] = factors
    return blocks


def floats_of(tensor: Tensor, random: np.random.Generator) -> np.ndarray:
    values = random.standard_normal(math.prod(tensor.shape), np.float32)
    if "norm" in tensor.name or tensor.name.endswith(("ln.weight", "ln1.weight", "ln2.weight")):
        return 1 + values / 10
    if tensor.name.endswith(("_a", "dt.bias")):  # decay rates are negative, and heads differ in how soon they forget
        return -1 - 3 * np.abs(values)
    return values * np.float32(tensor.gain * tensor.shape[0] ** -0.5)


def fill(file: int, tensors: list[Tensor], places: list[int]) -> None:
    """Matrices are stretches of a pool of blocks, each from a random start."""
    wanted = sorted({(tensor.kind, tensor.shape[0], tensor.gain) for tensor in tensors if tensor.kind != "F32"})

    def write(tensor: Tensor, place: int) -> None:
        random, end = np.random.default_rng(place), place + tensor.size()
        if tensor.kind == "F32":
            os.pwrite(file, floats_of(tensor, random), place)
            return
        pool = pools[tensor.kind, tensor.shape[0], tensor.gain]
        while place < end:
            stretch = pool[random.integers(len(pool) // 2) :].reshape(-1)[: end - place]
            place += os.pwrite(file, stretch, place)

    with ThreadPoolExecutor() as threads:
        pools = dict(zip(wanted, threads.map(lambda each: block_pool(*each), wanted), strict=True))
        list(threads.map(write, tensors, places))


def write(path: str, keys: dict[str, Any], tensors: list[Tensor], hollow: bool) -> None:
    offsets = [0]
    for tensor in tensors:
        offsets.append(offsets[-1] + tensor.size() + -tensor.size() % ALIGNMENT)
    header = header_of(keys, tensors, offsets)
    with open(path, "wb", buffering=0) as file:
        file.write(header)
        file.truncate(len(header) + offsets[-1])
        if not hollow:
            fill(file.fileno(), tensors, [len(header) + offset for offset in offsets])
    print(f"{path}: {len(tensors)} tensors, {offsets[-1] / 1e9:.1f} GB")
