#!/usr/bin/env python3
"""Writes a block drafter with the shapes of Qwen3.8-27B's DFlash2 and seeded random weights, for timing.

    tools/write_drafter.py DRAFTER.gguf [--kind dflash2] [--type Q8_0] [--block 8] [--hollow]

It fits any model with that one's width, vocabulary and depth. Few of its drafts will be accepted. Needs only numpy.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
from random_gguf import Tensor, write

WIDTH, HIDDEN, VOCABULARY, LAYERS, HEADS, KV_HEADS, HEAD = 5120, 17408, 248320, 5, 32, 8, 128
TAPS, RANK, CONVOLUTION, GROUP = [6, 20, 34, 48, 62], 256, 2, 16


def layer_tensors(given: argparse.Namespace) -> Iterator[Tensor]:
    rows = {"attn_q": HEADS * HEAD, "attn_k": KV_HEADS * HEAD, "attn_v": KV_HEADS * HEAD}
    rows |= {"ffn_gate": HIDDEN, "ffn_up": HIDDEN}
    for side, name, inputs in (("attn", "output", HEADS * HEAD), ("ffn", "down", HIDDEN)):
        yield Tensor(f"{side}_norm.weight", (WIDTH,))
        yield Tensor(f"{side}_{name}.weight", (inputs, WIDTH), given.type)
        if given.kind == "dflash2":
            yield Tensor(f"{side}_conv_base", (WIDTH, CONVOLUTION, 2))
            rows[f"{side}_conv_proj"] = 2 * CONVOLUTION * WIDTH // GROUP
    yield from (Tensor(f"{name}.weight", (WIDTH, count), given.type) for name, count in rows.items())
    yield from (Tensor(f"attn_{name}_norm.weight", (HEAD,)) for name in "qk")


def tensors_of(given: argparse.Namespace) -> Iterator[Tensor]:
    yield Tensor("fc.weight", (len(TAPS) * WIDTH, WIDTH), given.type)
    yield from (Tensor(f"{name}.weight", (WIDTH,)) for name in ("enc.output_norm", "output_norm"))
    for layer in range(LAYERS):
        yield from (tensor._replace(name=f"blk.{layer}.{tensor.name}") for tensor in layer_tensors(given))
    tables = {"dflash2": ["selector_predecessor", "selector_successor"], "dspark": ["markov_w1", "markov_w2"]}
    yield from (Tensor(f"{name}.weight", (RANK, VOCABULARY), given.type) for name in tables.get(given.kind, []))
    if given.kind == "dflash2":
        yield Tensor("selector_hidden.weight", (WIDTH, RANK), given.type)
    if given.kind == "dspark":
        yield Tensor("conf_proj.weight", (WIDTH + RANK, 1))


def keys_of(given: argparse.Namespace) -> dict[str, Any]:
    own = {
        "block_count": LAYERS,
        "context_length": 262144,
        "embedding_length": WIDTH,
        "feed_forward_length": HIDDEN,
        "attention.head_count": HEADS,
        "attention.head_count_kv": KV_HEADS,
        "attention.key_length": HEAD,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "attention.sliding_window": 2048,
        "attention.sliding_window_pattern": np.ones(LAYERS, "<i4"),
        "attention.causal": False,
        "rope.freq_base": 1e7,
        "block_size": given.block,
        "target_layers": np.array(TAPS, "<i4"),
    }
    if given.kind == "dflash2":
        own |= {"conv_kernel_size": CONVOLUTION, "conv_group_size": GROUP, "selector_rank": RANK, "selector_top_k": 16}
    general = {"general.architecture": "dflash", "general.name": "A 27B's drafter with random weights"}
    return general | {"tokenizer.ggml.mask_token_id": 248070} | {f"dflash.{key}": value for key, value in own.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output")
    parser.add_argument("--kind", choices=("dflash", "dflash2", "dspark"), default="dflash2")
    parser.add_argument("--type", choices=("Q8_0", "Q6_K", "Q4_0"), default="Q8_0", help="of the matrices")
    parser.add_argument("--block", type=int, choices=range(2, 33), default=8, metavar="2..32")
    parser.add_argument("--hollow", action="store_true", help="leave the weights as holes, which take no disk")
    given = parser.parse_args()
    write(given.output, keys_of(given), list(tensors_of(given)), given.hollow)


if __name__ == "__main__":
    main()
