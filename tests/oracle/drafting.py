"""A tiny model with a draft head, and how to get a reply from it quickly."""

import json

import numpy as np
from hybrid_model import write_hybrid
from serving import STRICT_XML, user

EXACT = ("--precision", "exact")
# A software driver runs these many times faster than the kernels for matrix units.
QUICK = {"cpu": (), "vulkan": ("--kernel", "project=vec_f32_4", "--kernel", "attention=plain_16", "--prefill", 8)}

WORD = {"type": "string", "minLength": 20, "maxLength": 30}
SCHEMA = {"type": "object", "properties": {"a": WORD, "b": WORD}, "required": ["a", "b"]}
# Each makes the draw depend on something else of the tokens before it.
REQUESTS = [
    {"response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": SCHEMA}}},
    {"tools": [{"type": "function", "function": {"name": "look", "parameters": SCHEMA}}], "tool_choice": "required"},
    {"stop": ["abc", "hh", "gg"]},
    {"presence_penalty": 1, "logprobs": True},
    {"enable_thinking": True, "thinking_budget_tokens": 9},
]


def answer(server, fields, prompt="abcd"):
    """The message, why it ended, its length and its tokens' log probabilities."""
    fields = {"max_tokens": 150, "seed": 1, "temperature": 0.4, "enable_thinking": False} | fields
    answered = server.chat([user(prompt)], **fields)
    choice = answered["choices"][0]
    for call in choice["message"].get("tool_calls", []):
        del call["id"]
    chances = [token["logprob"] for token in (choice.get("logprobs") or {"content": []})["content"]]
    return choice["message"], choice["finish_reason"], answered["usage"]["completion_tokens"], chances


def reply(ridge, model, *flags, prompt="abcdefgh", length=40):
    return json.loads(ridge("run", model, prompt, "--raw", "-n", length, "--json", *EXACT, *flags).stdout)


def write_with_head(path):
    """Its head passes on the embedding alone, which is a fair guess at what the two layers make of it."""
    ones, square = np.ones(64, np.float32), np.zeros((64, 64), np.float32)
    head = {"nextn.eh_proj": np.eye(64, 128, dtype=np.float32), "attn_q_norm": ones[:32], "attn_k_norm": ones[:32]}
    head |= dict.fromkeys(("nextn.enorm", "nextn.hnorm", "attn_norm", "post_attention_norm"), ones)
    head |= dict.fromkeys(("attn_output", "ffn_gate", "ffn_up", "ffn_down"), square)
    head |= {"attn_q": np.tile(square, (2, 1)), "attn_k": square[:32] + 1, "attn_v": square[:32] + 1}
    keys = {
        "qwen35.block_count": 3,
        "qwen35.nextn_predict_layers": 1,
        "tokenizer.chat_template": STRICT_XML.read_text(),
    }
    tensors = {f"blk.2.{name}.weight": values for name, values in head.items()}
    return write_hybrid(path, keys, tensors)
