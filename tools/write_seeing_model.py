#!/usr/bin/env python3
"""Writes a vision tower with Qwen3.5's shapes and seeded random weights, and a model of two layers that takes it.

    tools/write_seeing_model.py FOLDER [--tiny]

The folder gets model.gguf and mmproj.gguf, which llama.cpp reads too. Needs only numpy.
"""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from random_gguf import Tensor, write

PATCH, GRID = 16, 48
CONTROLS = ["<|im_start|>", "<|vision_start|>", "<|image_pad|>", "<|vision_end|>", "<|im_end|>"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.content is string %}{{ m.content }}{% else %}"
    "{% for part in m.content %}{% if part.type == 'text' %}{{ part.text }}{% else %}"
    "<|vision_start|><|image_pad|><|vision_end|>{% endif %}{% endfor %}{% endif %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# The characters that stand for bytes, one merge, and the control tokens.
TOKENS = [chr(code) for code in range(33, 324) if not 127 <= code <= 160 and code != 173] + ["th", *CONTROLS]


class Shape(NamedTuple):
    model_width: int
    layers: int
    width: int
    hidden: int
    heads: int
    kind: str


FULL = Shape(4096, 27, 1152, 4304, 16, "F16")
TINY = Shape(64, 1, 32, 64, 1, "F32")


def write_tower(path: Path, shape: Shape) -> None:
    width = shape.width
    matrices = {"mm.0": (4 * width, 4 * width), "mm.2": (4 * width, shape.model_width)}
    norms = ["v.post_ln"]
    for block in (f"v.blk.{layer}" for layer in range(shape.layers)):
        matrices |= {f"{block}.attn_qkv": (width, 3 * width), f"{block}.attn_out": (width, width)}
        matrices |= {f"{block}.ffn_up": (width, shape.hidden), f"{block}.ffn_down": (shape.hidden, width)}
        norms += [f"{block}.ln1", f"{block}.ln2"]
    tensors = [Tensor(f"v.patch_embd.weight{frame}", (PATCH, PATCH, 3, width)) for frame in ("", ".1")]
    tensors += [Tensor("v.patch_embd.bias", (width,)), Tensor("v.position_embd.weight", (width, GRID * GRID))]
    tensors += (Tensor(f"{name}.{part}", (width,)) for name in norms for part in ("weight", "bias"))
    for name, sides in matrices.items():
        tensors += [Tensor(f"{name}.weight", sides, shape.kind), Tensor(f"{name}.bias", sides[1:])]
    vision: dict[str, Any] = {
        "block_count": shape.layers,
        "embedding_length": width,
        "feed_forward_length": shape.hidden,
        "projection_dim": shape.model_width,
        "attention.head_count": shape.heads,
        "attention.layer_norm_epsilon": 1e-6,
        "image_size": PATCH * GRID,
        "patch_size": PATCH,
        "spatial_merge_size": 2,
        "image_mean": np.full(3, 0.5, "<f4"),
        "image_std": np.full(3, 0.5, "<f4"),
    }
    keys = {"general.architecture": "clip", "general.type": "mmproj", "clip.projector_type": "qwen3vl_merger"}
    flags = {"clip.has_vision_encoder": True, "clip.use_gelu": True}
    write(str(path), keys | flags | {f"clip.vision.{key}": value for key, value in vision.items()}, tensors, False)


def write_model(path: Path, width: int) -> None:
    """One recurrent layer and one of attention, both narrow, so that an image's time is nearly all the tower's."""
    inner, head = 128, 64
    rows = {"0.attn_qkv": 3 * inner, "0.attn_gate": inner, "0.ssm_alpha": 2, "0.ssm_beta": 2}
    rows |= {"1.attn_q": 2 * inner, "1.attn_k": head, "1.attn_v": head}
    rows |= {f"{layer}.ffn_{name}": inner for layer in (0, 1) for name in ("gate", "up")}
    sides: dict[str, tuple[int, ...]] = {name: (width, count) for name, count in rows.items()}
    sides |= dict.fromkeys(["0.ssm_out", "1.attn_output", "0.ffn_down", "1.ffn_down"], (inner, width))
    sides |= dict.fromkeys(["0.ssm_norm", "1.attn_q_norm", "1.attn_k_norm"], (head,))
    sides |= {f"{layer}.{name}_norm": (width,) for layer in (0, 1) for name in ("attn", "post_attention")}
    sides["0.ssm_conv1d"] = (4, 3 * inner)
    tensors = [Tensor(f"blk.{name}.weight", each) for name, each in sides.items()]
    tensors += [Tensor("blk.0.ssm_a", (2,)), Tensor("blk.0.ssm_dt.bias", (2,)), Tensor("output_norm.weight", (width,))]
    tensors += (Tensor(f"{name}.weight", (width, len(TOKENS))) for name in ("token_embd", "output"))
    model: dict[str, Any] = {"block_count": 2, "context_length": 32768, "full_attention_interval": 2}
    model |= {"embedding_length": width, "feed_forward_length": inner}
    groups: dict[str, dict[str, Any]] = {
        "attention": {"head_count": 2, "head_count_kv": 1, "key_length": head, "value_length": head}
        | {"layer_norm_rms_epsilon": 1e-6},
        "rope": {"freq_base": 1e7, "dimension_count": 64, "dimension_sections": np.array([11, 11, 10, 0], "<i4")},
        "ssm": {"conv_kernel": 4, "state_size": head, "group_count": 2, "time_step_rank": 2, "inner_size": inner},
    }
    model |= {f"{group}.{key}": value for group, members in groups.items() for key, value in members.items()}
    tokenizer = {"model": "gpt2", "pre": "qwen35", "tokens": TOKENS, "merges": ["t h"], "eos_token_id": len(TOKENS) - 1}
    tokenizer["token_type"] = np.array([3 if token in CONTROLS else 1 for token in TOKENS], "<i4")
    keys = (
        {"general.architecture": "qwen35", "tokenizer.chat_template": TEMPLATE}
        | {f"qwen35.{key}": value for key, value in model.items()}
        | {f"tokenizer.ggml.{key}": value for key, value in tokenizer.items()}
    )
    write(str(path), keys, tensors, False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tiny", action="store_true", help="with the smallest shapes instead, for tests")
    given = parser.parse_args()
    shape = TINY if given.tiny else FULL
    given.folder.mkdir(parents=True, exist_ok=True)
    write_model(given.folder / "model.gguf", shape.model_width)
    write_tower(given.folder / "mmproj.gguf", shape)


if __name__ == "__main__":
    main()
