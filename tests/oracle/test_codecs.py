"""Ridge's decoders on random blocks: beside the `gguf` package's and, for the types that it lacks, the ones below."""

import subprocess

import gguf
import numpy as np
import pytest
from program import ROOT

DECODE_BLOCKS = ROOT / "build" / "decode_blocks"
BLOCKS = 4099  # enough to meet every point of a grid; the small types end within a run of 256


def floats(columns, kind):
    return columns.copy().view(kind).astype(np.float32)


def codes(columns, bits):
    """Packed from the lowest bit."""
    single = np.unpackbits(columns, axis=1, bitorder="little").reshape(len(columns), -1, bits)
    return (single @ (1 << np.arange(bits))).astype(np.float32)


def mxfp4(blocks):
    nibbles = np.hstack([blocks[:, 1:] & 15, blocks[:, 1:] >> 4]).astype(int)
    exponent, mantissa = nibbles >> 1 & 3, nibbles & 1
    size = np.where(exponent == 0, mantissa / 2, 2.0 ** (exponent - 1) * (1 + mantissa / 2))
    return np.where(nibbles & 8, -size, size) * 2.0 ** (blocks[:, :1].astype(int) - 127)


def hfq(bits, kind="<f4"):
    def decode(blocks):
        factors = floats(blocks[:, :8], kind).reshape(-1, 2)
        return factors[:, :1] * codes(blocks[:, 8:], bits).reshape(len(factors), -1) + factors[:, 1:]

    return decode


def rotation():
    def signs(state):
        for _ in range(256):
            state = (1103515245 * state + 12345) % 2**31
            yield 1 if state >> 16 & 1 else -1

    hadamard = np.array([[(-1) ** (i & j).bit_count() for j in range(256)] for i in range(256)])
    first, second = list(signs(42)), list(signs(1042))
    assert (first.count(1), second.count(1)) == (133, 125)
    return np.diag(second) @ hadamard @ np.diag(first) / 16


OWN = {
    "MXFP4": (17, mxfp4),
    "Q1_0": (18, lambda blocks: floats(blocks[:, :2], "<f2") * (2 * codes(blocks[:, 2:], 1) - 1)),
    "Q2_0": (18, lambda blocks: floats(blocks[:, :2], "<f2") * (codes(blocks[:, 2:], 2) - 1)),
    "HFQ4-G256": (136, hfq(4)),
    "HFQ4-G128": (72, hfq(4)),
    "HFQ6": (200, hfq(6)),
}
ROTATED = {"MQ4": (136, 4, "<f4"), "MQ4-V2": (136, 4, "<f2"), "MQ6": (200, 6, "<f4")}
ROTATED |= {"MQ3-V2": (104, 3, "<f2"), "MQ5-V2": (168, 5, "<f2"), "MQ6-V2": (200, 6, "<f2")}


def decoded(name, blocks):
    done = subprocess.run([DECODE_BLOCKS, name], input=blocks.tobytes(), capture_output=True, check=True)
    return np.frombuffer(done.stdout, np.float32)


def random_blocks(size):
    return np.random.default_rng(1).integers(256, size=(BLOCKS, size), dtype=np.uint8)


def oracle(name):
    if name in OWN:
        return OWN[name]
    kind = gguf.GGMLQuantizationType[name]
    return gguf.GGML_QUANT_SIZES[kind][1], lambda blocks: gguf.quants.dequantize(blocks, kind)


def test_every_unrotated_type_decodes_to_the_same_floats():
    names = set(subprocess.check_output([DECODE_BLOCKS], text=True).split()) - set(ROTATED)
    assert len(names) == 30
    for name in names:
        size, decode = oracle(name)
        blocks = random_blocks(size)
        with np.errstate(all="ignore"):
            expected = decode(blocks).astype(np.float32).ravel()
        found, finite = decoded(name, blocks), np.isfinite(expected)
        assert finite.mean() > 0.9, name
        assert np.array_equal(np.isfinite(found), finite) and np.array_equal(found[finite], expected[finite]), name


@pytest.mark.parametrize("name", ROTATED)
def test_rotated_types_are_rotated_back(name):
    size, bits, kind = ROTATED[name]
    blocks = random_blocks(size)
    factors = np.random.default_rng(2).normal(size=(BLOCKS, 8 // np.dtype(kind).itemsize))
    blocks[:, :8] = factors.astype(kind).view(np.uint8)
    expected = hfq(bits, kind)(blocks).reshape(-1, 256) @ rotation()
    error = decoded(name, blocks).reshape(-1, 256) - expected
    assert np.all(np.abs(error) <= 1e-6 * np.abs(expected).max(axis=1, keepdims=True))
