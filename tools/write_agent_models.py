#!/usr/bin/env python3
"""Writes a GGUF with the shapes and weight types of a published model and seeded random weights, for timing and for
memory plans.

    tools/write_agent_models.py NAME MODEL.gguf [--layers N] [--hollow]

gpt-oss has MXFP4 experts and Q8_0 for the rest, and the others have the mix of Q4_K_M. Embeddings are large, so that a
token's own value decides its experts and routing is even. llama.cpp loads the files too. Needs only numpy.
"""

import argparse
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from random_gguf import Tensor, byte_level_tokens, write


class Model(NamedTuple):
    architecture: str
    layers: int
    width: int
    vocabulary: int
    pretokenizer: str
    block: Callable[[int, str], Iterator[Tensor]]  # from a layer's number, and its type for the favoured matrices
    keys: dict[str, Any]
    embedding: str = "Q4_K"
    output: str = "Q6_K"


def vectors(size: int, *names: str) -> Iterator[Tensor]:
    return (Tensor(name, (size,)) for name in names)


def attention(width: int, queries: int, keys: int, usual: str, finer: str, gated: bool = False) -> Iterator[Tensor]:
    yield Tensor("attn_q", (width, queries * (2 if gated else 1)), usual)
    yield Tensor("attn_k", (width, keys), usual)
    yield Tensor("attn_v", (width, keys), finer)
    yield Tensor("attn_output", (queries, width), usual)


def feed_forward(width: int, hidden: int, usual: str, finer: str, end: str = "", *count: int) -> Iterator[Tensor]:
    yield Tensor(f"ffn_gate{end}", (width, hidden, *count), usual)
    yield Tensor(f"ffn_up{end}", (width, hidden, *count), usual)
    yield Tensor(f"ffn_down{end}", (hidden, width, *count), finer)


def gpt_oss(_layer: int, _finer: str) -> Iterator[Tensor]:
    yield from vectors(2880, "attn_norm", "post_attention_norm")
    yield from vectors(64, "attn_sinks")
    router = Tensor("ffn_gate_inp", (2880, 32))
    experts = feed_forward(2880, 2880, "MXFP4", "MXFP4", "_exps", 32)
    for matrix in (*attention(2880, 4096, 512, "Q8_0", "Q8_0"), router, *experts):
        yield matrix
        yield Tensor(f"{matrix.name}.bias", matrix.shape[1:], gain=0.1)


def devstral(_layer: int, finer: str) -> Iterator[Tensor]:
    yield from vectors(5120, "attn_norm", "ffn_norm")
    yield from attention(5120, 4096, 1024, "Q4_K", finer)
    yield from feed_forward(5120, 32768, "Q4_K", finer)


def muse_glimmer(_layer: int, finer: str) -> Iterator[Tensor]:
    yield from vectors(6656, "attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm")
    yield from vectors(128, "attn_q_norm", "attn_k_norm")
    yield from attention(6656, 4096, 256, "Q4_K", finer)
    yield Tensor("attn_gate", (6656, 4096), "Q4_K")
    yield from feed_forward(6656, 19968, "Q4_K", finer)


def coder_next(layer: int, finer: str) -> Iterator[Tensor]:
    yield from vectors(2048, "attn_norm", "post_attention_norm", "ffn_gate_inp_shexp")
    if layer % 4 == 3:
        yield from vectors(256, "attn_q_norm", "attn_k_norm")
        yield from attention(2048, 4096, 512, "Q4_K", finer, gated=True)
    else:
        yield from (*vectors(32, "ssm_a", "ssm_dt.bias"), *vectors(128, "ssm_norm"), Tensor("ssm_conv1d", (4, 8192)))
        yield Tensor("attn_qkv", (2048, 8192), finer)
        yield Tensor("attn_gate", (2048, 4096), "Q4_K")
        yield Tensor("ssm_ba", (2048, 64), "Q4_K")
        yield Tensor("ssm_out", (4096, 2048), "Q4_K")
    yield Tensor("ffn_gate_inp", (2048, 512))
    yield from feed_forward(2048, 512, "Q4_K", finer, "_exps", 512)
    yield from feed_forward(2048, 512, "Q4_K", finer, "_shexp")


def group(prefix: str, **members: Any) -> dict[str, Any]:
    return {prefix + key: value for key, value in members.items()}


def common(context: int, hidden: int, heads: int, kv_heads: int, size: int, base: float) -> dict[str, Any]:
    keys = {"context_length": context, "feed_forward_length": hidden, "rope.freq_base": base}
    keys |= group("attention.", head_count=heads, head_count_kv=kv_heads, key_length=size, value_length=size)
    return keys | {"attention.layer_norm_rms_epsilon": 1e-5, "rope.dimension_count": size}


GPT_OSS = (
    common(131072, 2880, 64, 8, 64, 150000.0)
    | {"attention.sliding_window": 128}
    | group("expert_", count=32, used_count=4, feed_forward_length=2880)
    | group("rope.scaling.", type="yarn", factor=32.0, original_context_length=4096)
)
DEVSTRAL = (
    common(393216, 32768, 32, 8, 128, 1e8)
    | {"attention.temperature_scale": 0.1}
    | group("rope.scaling.", type="yarn", factor=48.0, original_context_length=8192, yarn_log_multiplier=1.0)
)
MUSE_GLIMMER = common(131072, 19968, 32, 2, 128, 5e5) | {
    "attention.sliding_window": 2048,
    "final_logit_softcapping": 20.0,
    "logit_scale": 0.19612,
}
CODER_NEXT = (
    common(262144, 5120, 16, 2, 256, 5e6)
    | {"rope.dimension_count": 64}
    | group("expert_", count=512, used_count=10, feed_forward_length=512, shared_feed_forward_length=512)
    | group("ssm.", conv_kernel=4, state_size=128, group_count=16, time_step_rank=32, inner_size=4096)
)
MODELS = {
    "gpt-oss-20b": Model("gpt-oss", 24, 2880, 201088, "gpt-4o", gpt_oss, GPT_OSS, "Q8_0", "Q8_0"),
    "devstral-small-2": Model("mistral3", 40, 5120, 131072, "tekken", devstral, DEVSTRAL),
    "muse-glimmer": Model("muse-glimmer", 52, 6656, 202048, "llama4", muse_glimmer, MUSE_GLIMMER),
    "qwen3-coder-next": Model("qwen3next", 48, 2048, 151936, "qwen2", coder_next, CODER_NEXT),
}


def tensors_of(model: Model) -> list[Tensor]:
    table, edge = (model.width, model.vocabulary), model.layers // 8
    tensors = [Tensor("token_embd", table, model.embedding, 16 * model.width**0.5)]
    tensors += [Tensor("output_norm", (model.width,)), Tensor("output", table, model.output)]
    for layer in range(model.layers):
        is_favoured = layer < edge or layer >= 7 * model.layers // 8 or (layer - edge) % 3 == 2
        block = model.block(layer, "Q6_K" if is_favoured else "Q4_K")
        tensors += (tensor._replace(name=f"blk.{layer}.{tensor.name}") for tensor in block)
    return [each._replace(name=each.name + ".weight" * (not each.name.endswith(("_a", ".bias")))) for each in tensors]


def keys_of(name: str, model: Model) -> dict[str, Any]:
    tokenizer = {"model": "gpt2", "pre": model.pretokenizer, "tokens": byte_level_tokens(model.vocabulary)}
    return (
        {"general.architecture": model.architecture, "general.name": f"The shapes of {name} with random weights"}
        | group(f"{model.architecture}.", block_count=model.layers, embedding_length=model.width, **model.keys)
        | group("tokenizer.ggml.", **tokenizer, merges=["t h"], bos_token_id=1, eos_token_id=2)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=MODELS)
    parser.add_argument("output")
    parser.add_argument("--layers", type=int, help="fewer than the model has")
    parser.add_argument("--hollow", action="store_true", help="leave the weights as holes, which take no disk")
    given = parser.parse_args()
    model = MODELS[given.name]
    model = model._replace(layers=given.layers or model.layers)
    write(given.output, keys_of(given.name, model), tensors_of(model), given.hollow)


if __name__ == "__main__":
    main()
