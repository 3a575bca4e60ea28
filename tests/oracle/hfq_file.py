"""Writes and reads hipfire's files with numpy, from the format's description and without any of Ridge's code."""

import json
import struct
from dataclasses import dataclass

import numpy as np

F16, F32, Q8, HFQ4_G256, HFQ4_G128, HFQ6, MQ4, MQ6, MQ4_V2 = 1, 2, 3, 6, 7, 8, 13, 15, 44
MQ6_V2, MQ5_V2, MQ3_V2 = 47, 48, 49
HALVED = (MQ3_V2, MQ4_V2, MQ5_V2, MQ6_V2)  # each half of a group has its own scale and minimum, in f16
ROTATED = (MQ4, MQ6, *HALVED)
GROUPS = {F16: 1, F32: 1, Q8: 32, HFQ4_G128: 128} | dict.fromkeys([HFQ4_G256, HFQ6, *ROTATED], 256)
FLOATS = {F16: "<f2", F32: "<f4"}


def signs(state):
    states = [state := (1103515245 * state + 12345) % 2**31 for _ in range(256)]
    return np.array([1 if x >> 16 & 1 else -1 for x in states])


HADAMARD = np.array([[(-1) ** (i & j).bit_count() for j in range(256)] for i in range(256)])
ROTATION = signs(1042)[:, None] * HADAMARD * signs(42) / 16


def code_bits(kind):
    return {MQ3_V2: 3, MQ5_V2: 5, MQ6_V2: 6, MQ6: 6, HFQ6: 6}.get(kind, 4)


def encode(values, kind):
    if kind in FLOATS:
        return values.astype(FLOATS[kind]).tobytes()
    groups = np.pad(values.ravel().astype(np.float64), (0, -values.size % GROUPS[kind])).reshape(-1, GROUPS[kind])
    if kind == Q8:
        scale = (np.abs(groups).max(1, keepdims=True) / 127).astype("<f2")
        codes = np.rint(groups / scale).clip(-127, 127).astype(np.int8)
        return np.hstack([scale.view(np.uint8), codes.view(np.uint8)]).tobytes()
    if kind in ROTATED:
        groups = groups @ ROTATION.T
    runs = groups.reshape(len(groups), 2 if kind in HALVED else 1, -1)
    top = 2 ** code_bits(kind) - 1
    heads = np.stack([np.ptp(runs, axis=2) / top, runs.min(2)], 2).astype("<f2" if kind in HALVED else "<f4")
    codes = np.rint((runs - heads[..., 1:]) / heads[..., :1]).clip(0, top).astype(np.uint8)
    bits = (codes[..., None] >> np.arange(code_bits(kind)) & 1).reshape(len(groups), -1)
    return np.hstack([heads.reshape(len(groups), -1).view(np.uint8), np.packbits(bits, 1, "little")]).tobytes()


def decode(data, kind):
    if kind in FLOATS:
        return np.frombuffer(data, FLOATS[kind]).astype(np.float64)
    if kind == Q8:
        blocks = np.frombuffer(data, [("scale", "<f2", (1,)), ("codes", "i1", 32)])
        return (blocks["scale"].astype(np.float64) * blocks["codes"]).ravel()
    blocks = np.frombuffer(data, np.uint8).reshape(-1, 8 + GROUPS[kind] * code_bits(kind) // 8)
    heads = blocks[:, :8].copy().view("<f2" if kind in HALVED else "<f4").astype(np.float64).reshape(len(blocks), -1, 2)
    bits = np.unpackbits(blocks[:, 8:], 1, bitorder="little").reshape(*heads.shape[:2], -1, code_bits(kind))
    groups = (heads[..., :1] * (bits @ 2 ** np.arange(code_bits(kind))) + heads[..., 1:]).reshape(len(blocks), -1)
    return (groups @ ROTATION if kind in ROTATED else groups).ravel()


@dataclass
class Tensor:
    kind: int
    shape: tuple[int, ...]
    data: bytes

    @classmethod
    def of(cls, values, kind):
        return cls(kind, values.shape, encode(values, kind))

    def values(self):
        return decode(self.data, self.kind)[: np.prod(self.shape)].reshape(self.shape)


def write(path, metadata, tensors, architecture=5):
    body = json.dumps(metadata).encode() + struct.pack("<I", len(tensors))
    for name, tensor in tensors.items():
        entry = (tensor.kind, len(tensor.shape), *tensor.shape, GROUPS.get(tensor.kind, 0), len(tensor.data))
        body += struct.pack("<H", len(name)) + name.encode() + struct.pack(f"<BB{len(tensor.shape)}IIQ", *entry)
    start = -(-(32 + len(body)) // 4096) * 4096
    header = b"HFQM" + struct.pack("<IIIQQ", 1, architecture, len(tensors), 32, start)
    path.write_bytes((header + body).ljust(start, b"\0") + b"".join(tensor.data for tensor in tensors.values()))
    return path


def read(path):
    """The architecture's number, the metadata and the tensors."""
    data = path.read_bytes()
    magic, version, architecture, count, at, start = struct.unpack_from("<4sIIIQQ", data)
    assert (magic, version, at, start % 4096) == (b"HFQM", 1, 32, 0)
    end = at + json.JSONDecoder().raw_decode(data[at:start].decode("latin-1"))[1]
    metadata, at, tensors = json.loads(data[at:end]), end, {}

    def take(layout):
        nonlocal at
        at += struct.calcsize(layout)
        return struct.unpack_from(layout, data, at - struct.calcsize(layout))

    assert take("<I") == (count,)
    for _ in range(count):
        name, kind, rank = take(f"<{take('<H')[0]}sBB")
        *shape, group, size = take(f"<{rank}IIQ")
        assert kind in FLOATS or group == GROUPS[kind]
        tensors[name.decode()] = Tensor(kind, tuple(shape), data[start : start + size])
        start += size
    assert start == len(data)
    return architecture, metadata, tensors


def weights(tensors):
    """What the tensors stand for, with AWQ's scales divided out."""
    values = {name: tensor.values() for name, tensor in tensors.items()}
    for name in [name for name in values if name.endswith(".awq_scale.weight")]:
        values[name.replace(".awq_scale", "")] /= values.pop(name)
    return values
