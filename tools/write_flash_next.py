#!/usr/bin/env python3
"""Writes a GGUF with the shapes of Qwen3.8-Flash-Next and seeded random weights, for timing and for memory plans.

    tools/write_flash_next.py MODEL.gguf [--layers 48] [--table-rows 200003] [--down Q2_0] [--mtp] [--hollow]

The experts take 42 GB, as in the published IQ3_XXS file; with `--table-rows 20000003` the n-gram table has its full
29 GB. Routing is nearly even, which is the worst case for a cache of experts. Needs only numpy.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
from random_gguf import Tensor, byte_level_tokens, write

WIDTH, STREAMS, RANK, VOCABULARY = 2560, 4, 320, 248320
EXPERTS, HIDDEN, NGRAM_HEADS, NGRAM_WIDTH = 512, 640, 16, 160
WIDE = STREAMS * WIDTH


def connection(stem: str, injects: bool = True) -> Iterator[Tensor]:
    yield Tensor(f"{stem}_norm", (WIDE,))
    yield Tensor(f"{stem}_down", (WIDE, RANK), "Q8_0")
    yield Tensor(f"{stem}_up", (RANK, WIDE), "Q8_0")
    if injects:
        yield Tensor(f"{stem}_inject", (WIDE, STREAMS), "Q8_0")


def mixer(attends: bool) -> Iterator[Tensor]:
    if attends:
        rows = {"attn_q": 12288, "attn_k": 512, "attn_v": 512, "indexer.q_proj": 512, "indexer.k_proj": 128}
        vectors = {"attn_q_norm": 256, "attn_k_norm": 256, "indexer.q_norm": 128, "indexer.k_norm": 128}
    else:
        rows = {"attn_qkv": 10240, "attn_gate": 6144, "ssm_alpha": 48, "ssm_beta": 48}
        vectors = {"ssm_a": 48, "ssm_dt.bias": 48, "ssm_norm": 128}
        yield Tensor("ssm_conv1d", (4, 10240))
    yield from (Tensor(name, (WIDTH, count), "Q6_K") for name, count in rows.items())
    yield from (Tensor(name, (count,)) for name, count in vectors.items())
    yield Tensor("attn_output" if attends else "ssm_out", (6144, WIDTH), "Q6_K")


def block(layer: int, given: argparse.Namespace) -> Iterator[Tensor]:
    yield from connection("hc_attn")
    yield from mixer(layer % 4 == 3 or layer == given.layers)
    yield from connection("hc_ffn")
    yield Tensor("ffn_gate_inp", (WIDTH, EXPERTS))
    yield Tensor("ffn_gate_inp_shexp", (WIDTH,))
    for part in ("gate", "up"):
        yield Tensor(f"ffn_{part}_exps", (WIDTH, HIDDEN, EXPERTS), "IQ3_XXS")
        yield Tensor(f"ffn_{part}_shexp", (WIDTH, HIDDEN), "Q6_K")
    yield Tensor("ffn_down_exps", (HIDDEN, WIDTH, EXPERTS), given.down)
    yield Tensor("ffn_down_shexp", (HIDDEN, WIDTH), "Q8_0")
    if layer == 1:
        yield Tensor("ple_key", (WIDTH, WIDE), "Q8_0")
        yield Tensor("ple_value", (WIDTH, WIDTH), "Q8_0")
        yield Tensor("ple_conv1d", (4, WIDE))
        yield from (Tensor(f"ple_norm_{part}", (WIDE,)) for part in ("key", "query", "conv"))
    if layer == given.layers:
        yield Tensor("nextn.eh_proj", (2 * WIDTH, WIDTH), "Q8_0")
        yield Tensor("nextn.enorm", (WIDTH,))
        yield Tensor("nextn.hnorm", (WIDE,))
        yield from connection("nextn.hc_head", injects=False)


def tensors_of(given: argparse.Namespace) -> list[Tensor]:
    tensors = [Tensor(name, (WIDTH, VOCABULARY), "Q6_K") for name in ("token_embd", "output")]
    tensors += connection("output_hc", injects=False)
    tensors.append(Tensor("per_layer_token_embd", (NGRAM_WIDTH, NGRAM_HEADS * given.table_rows), "IQ4_NL"))
    for layer in range(given.layers + given.mtp):
        tensors += (tensor._replace(name=f"blk.{layer}.{tensor.name}") for tensor in block(layer, given))
    return [each._replace(name=each.name + ".weight" * (not each.name.endswith(("_a", ".bias")))) for each in tensors]


def keys_of(given: argparse.Namespace) -> dict[str, Any]:
    blocks = given.layers + given.mtp
    model = {
        "block_count": blocks,
        "nextn_predict_layers": int(given.mtp),
        "context_length": 262144,
        "embedding_length": WIDTH,
        "embedding_length_per_layer_input": NGRAM_WIDTH,
        "full_attention_interval": 4,
        "expert_count": EXPERTS,
        "expert_used_count": 10,
        "expert_feed_forward_length": HIDDEN,
        "expert_shared_feed_forward_length": HIDDEN,
    }
    ratios = [4 * (layer % 4 == 3 or layer == given.layers) for layer in range(blocks)]
    groups: dict[str, dict[str, Any]] = {
        "attention": {"head_count": 24, "head_count_kv": 2, "key_length": 256, "value_length": 256}
        | {"layer_norm_rms_epsilon": 1e-6, "compress_ratios": np.array(ratios, "<i4")},
        "attention.indexer": {"head_count": 4, "key_length": 128, "top_k": 2048},
        "rope": {"freq_base": 1e7, "dimension_count": 64, "dimension_sections": np.array([11, 11, 10, 0], "<i4")},
        "ssm": {"conv_kernel": 4, "state_size": 128, "group_count": 16, "time_step_rank": 48, "inner_size": 6144},
        "hyper_connection": {"count": STREAMS, "low_rank": RANK},
        "ple": {"layers": np.array([1], "<i4"), "ngram_size": 3, "heads_per_ngram": 8, "conv_kernel": 4}
        | {"eos_token_id": 248044, "image_token_id": 248056}
        | {"layer_multipliers": np.array([23703573157769, 20109073645365, 8052911324071], "<u8")}
        | {"head_vocab_sizes": given.table_rows - 2 * np.arange(NGRAM_HEADS, dtype="<u8")}
        | {"head_offsets": given.table_rows * np.arange(NGRAM_HEADS, dtype="<u8")},
    }
    model |= {f"{group}.{key}": value for group, members in groups.items() for key, value in members.items()}
    tokens = byte_level_tokens(VOCABULARY)
    tokenizer = {"model": "gpt2", "pre": "qwen35", "tokens": tokens, "merges": ["t h"], "eos_token_id": 248044}
    return (
        {"general.architecture": "qwen4exp", "general.name": "Flash-Next's shapes with random weights"}
        | {f"qwen4exp.{key}": value for key, value in model.items()}
        | {f"tokenizer.ggml.{key}": value for key, value in tokenizer.items()}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output")
    parser.add_argument("--layers", type=int, choices=range(2, 49), default=48, metavar="2..48")
    parser.add_argument("--table-rows", type=int, default=200003, help="for each n-gram head")
    parser.add_argument("--down", choices=("Q2_0", "IQ4_NL"), default="Q2_0", help="rows of 640 cannot be IQ3_XXS")
    parser.add_argument("--mtp", action="store_true", help="add the MTP head")
    parser.add_argument("--hollow", action="store_true", help="leave the weights as holes, which take no disk")
    given = parser.parse_args()
    write(given.output, keys_of(given), tensors_of(given), given.hollow)


if __name__ == "__main__":
    main()
