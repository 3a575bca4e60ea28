"""A tiny random model with a tokenizer and a template, which is quick to write and to run."""

import gguf_writer
import numpy as np

LETTERS = "abcdefgh"
PAIRS = [first + second for first in LETTERS for second in LETTERS]
# Byte-level BPE spells 188 bytes as themselves, and the other 68 from U+0100 on.
TOKENS = [*map(chr, [*range(33, 127), *range(161, 173), *range(174, 256 + 68)]), *PAIRS, "<|im_start|>", "<|im_end|>"]
TURNS = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)
# Like Qwen3.5's, this opens a thought that the next turn's prompt leaves out.
THINKING = TURNS + "{% if enable_thinking is not false %}<think>{% endif %}"


def write_hybrid(path, keys=None, tensors=None, layers=2):
    """A random qwen35 of two layers that writes the letters a to h, singly and in pairs, and never stops.

    With one layer, it has no attention.
    """
    random = np.random.default_rng(1)

    def matrix(rows, columns=64):
        return (random.normal(size=(rows, columns)) / columns**0.5).astype(np.float32)

    ones = np.ones(64, np.float32)
    spoken = np.array([token in PAIRS or token in LETTERS for token in TOKENS])
    weights = {
        "token_embd.weight": 8 * matrix(len(TOKENS)),
        "output_norm.weight": ones,
        "output.weight": 3 * matrix(len(TOKENS)) * spoken[:, None],
        "blk.0.ssm_conv1d.weight": matrix(128, 4),
        "blk.0.ssm_dt.bias": ones[:2],
        "blk.0.ssm_a": ones[:2] * -0.01,
    }
    rows = {"0.attn_qkv": 128, "0.attn_gate": 64, "0.ssm_alpha": 2, "0.ssm_beta": 2, "0.ssm_out": 64}
    rows |= {"1.attn_q": 128, "1.attn_k": 32, "1.attn_v": 32, "1.attn_output": 64}
    rows |= {f"{layer}.ffn_{name}": 64 for layer in (0, 1) for name in ("gate", "up", "down")}
    weights |= {f"blk.{name}.weight": matrix(count) for name, count in rows.items()}
    weights |= {f"blk.{name}_norm.weight": ones[:32] for name in ("0.ssm", "1.attn_q", "1.attn_k")}
    weights |= {f"blk.{layer}.{name}_norm.weight": ones for layer in (0, 1) for name in ("attn", "post_attention")}
    weights = {name: values for name, values in weights.items() if not name.startswith(f"blk.{layers}.")}
    shape = {
        "block_count": layers,
        "context_length": 262144,
        "embedding_length": 64,
        "feed_forward_length": 64,
        "attention.head_count": 2,
        "attention.head_count_kv": 1,
        "attention.key_length": 32,
        "attention.value_length": 32,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.freq_base": 1e4,
        "rope.dimension_count": 8,
        "ssm.conv_kernel": 4,
        "ssm.state_size": 32,
        "ssm.group_count": 1,
        "ssm.time_step_rank": 2,
        "ssm.inner_size": 64,
        "full_attention_interval": 2,
    }
    settings = {f"qwen35.{key}": value for key, value in shape.items()} | {
        "general.architecture": "qwen35",
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "qwen35",
        "tokenizer.ggml.tokens": TOKENS,
        "tokenizer.ggml.token_type": [3 if token.startswith("<|") else 1 for token in TOKENS],
        "tokenizer.ggml.merges": [" ".join(pair) for pair in PAIRS],
        "tokenizer.ggml.eos_token_id": len(TOKENS) - 1,
        "tokenizer.chat_template": THINKING,
    }
    settings = {key: value for key, value in (settings | (keys or {})).items() if value is not None}
    gguf_writer.write(path, settings, weights | (tensors or {}))
    return path
