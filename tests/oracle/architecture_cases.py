"""A tiny checkpoint of each dense architecture, in both containers, with the logits of transformers."""

from dataclasses import dataclass
from pathlib import Path

import gguf_writer
import numpy as np
import tiny_models
from comparing import TEXT, encode, transformers_logits

SCALED = {"rope_theta": 500.0, "factor": 4.0}
STRETCHED = SCALED | {"original_max_position_embeddings": 64}
CASES = {
    "llama": {"model_type": "llama"},
    "llama-linear-f16": {
        "model_type": "llama",
        "dtype": "float16",
        "rope_parameters": SCALED | {"rope_type": "linear"},
    },
    "llama3-tied-sharded": {
        "model_type": "llama",
        "tie_word_embeddings": True,
        "shard_size": "200KB",
        "rope_parameters": STRETCHED | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0},
    },
    "qwen2": {"model_type": "qwen2"},
    "qwen3": {"model_type": "qwen3", "head_dim": 40},
    "qwen3-yarn": {"model_type": "qwen3", "head_dim": 32, "rope_parameters": STRETCHED | {"rope_type": "yarn"}},
    "qwen35": {"model_type": "qwen3_5_text"},
    "qwen35-vision-tied-bf16": {"model_type": "qwen3_5", "dtype": "bfloat16", "tie_word_embeddings": True},
}


@dataclass
class Case:
    folder: Path
    gguf: Path
    tokens: list[int]
    logits: np.ndarray


def make_case(root, **settings):
    folder = root / "model"
    model = tiny_models.write(folder, **settings)
    tokens = encode(folder, TEXT)
    return Case(folder, gguf_writer.convert(folder, root / "model.gguf"), tokens, transformers_logits(model, tokens))
