"""Writes tiny block drafters with random weights as GGUF files, without torch."""

import gguf_writer
import numpy as np
from hybrid_model import TOKENS

KINDS = ("dflash", "dflash2", "dspark")
VOCABULARY = len(TOKENS)


def write_drafter(path, kind="dflash", keys=None, tensors=None, *, width=64, vocabulary=VOCABULARY, taps=(0, 1)):
    """One layer and blocks of 8; by default for hybrid_model's. A key or tensor that is None is left out."""
    random, rank = np.random.default_rng(2), 8

    def matrix(rows, columns=width):
        return (random.normal(size=(rows, columns)) / columns**0.5).astype(np.float32)

    ones = np.ones(width, np.float32)
    shape = {
        "block_count": 1,
        "context_length": 262144,
        "embedding_length": width,
        "feed_forward_length": 64,
        "attention.head_count": 2,
        "attention.head_count_kv": 1,
        "attention.key_length": 32,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "attention.sliding_window": 48,
        "attention.sliding_window_pattern": [True],
        "attention.causal": False,
        "rope.freq_base": 1e4,
        "block_size": 8,
        "target_layers": list(taps),
    }
    stems = {"fc": matrix(width, len(taps) * width), "enc.output_norm": ones, "output_norm": ones}
    rows = {"attn_q": 64, "attn_k": 32, "attn_v": 32, "ffn_gate": 64, "ffn_up": 64}
    stems |= {f"blk.0.{name}": matrix(count) for name, count in rows.items()}
    stems |= {f"blk.0.{name}": matrix(width, 64) for name in ("attn_output", "ffn_down")}
    stems |= {
        f"blk.0.{name}_norm": ones[: 32 if "_" in name else width] for name in ("attn", "ffn", "attn_q", "attn_k")
    }
    others = {}
    if kind == "dflash2":
        shape |= {"conv_kernel_size": 2, "conv_group_size": 16, "selector_rank": rank, "selector_top_k": 4}
        stems |= {f"selector_{name}": matrix(vocabulary, rank) for name in ("predecessor", "successor")}
        stems |= {"selector_hidden": matrix(rank)}
        for side in ("attn", "ffn"):
            stems[f"blk.0.{side}_conv_proj"] = matrix(width // 4)
            others[f"blk.0.{side}_conv_base"] = np.stack([ones, 0 * ones] * 2).reshape(2, 2, width)
    if kind == "dspark":
        stems |= {f"markov_w{half}": matrix(vocabulary, rank) for half in (1, 2)}
        stems |= {"conf_proj": matrix(1, width + rank)}
        others["conf_proj.bias"] = ones[:1]
    settings = {"general.architecture": "dflash", "tokenizer.ggml.mask_token_id": 0}
    settings |= {f"dflash.{key}": value for key, value in shape.items()} | (keys or {})
    weights = {f"{stem}.weight": values for stem, values in stems.items()} | others | (tensors or {})
    gguf_writer.write(path, *({k: v for k, v in each.items() if v is not None} for each in (settings, weights)))
    return path
