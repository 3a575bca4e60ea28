"""Converts a Hugging Face folder to GGUF, since llama.cpp's converter is not packaged.

test_architectures.py checks the result with llama.cpp, so a mistake here cannot hide the same mistake in Ridge.
"""

import json
import re

import gguf
import numpy as np

ARCHITECTURES = {"llama": "llama", "qwen2": "qwen2", "qwen3": "qwen3", "qwen3_5": "qwen35", "qwen3_5_text": "qwen35"}
ARCHITECTURES |= {"qwen3_moe": "qwen3moe", "qwen3_5_moe_text": "qwen35moe"}
TENSOR_NAMES = {
    "embed_tokens": "token_embd",
    "lm_head": "output",
    "norm": "output_norm",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "self_attn.q_norm": "attn_q_norm",
    "self_attn.k_norm": "attn_k_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
    "mlp.gate": "ffn_gate_inp",
    "mlp.experts.gate_proj": "ffn_gate_exps",
    "mlp.experts.up_proj": "ffn_up_exps",
    "mlp.experts.down_proj": "ffn_down_exps",
    "mlp.shared_expert_gate": "ffn_gate_inp_shexp",
    "mlp.shared_expert.gate_proj": "ffn_gate_shexp",
    "mlp.shared_expert.up_proj": "ffn_up_shexp",
    "mlp.shared_expert.down_proj": "ffn_down_shexp",
    "linear_attn.in_proj_qkv": "attn_qkv",
    "linear_attn.in_proj_z": "attn_gate",
    "linear_attn.in_proj_a": "ssm_alpha",
    "linear_attn.in_proj_b": "ssm_beta",
    "linear_attn.A_log": "ssm_a",
    "linear_attn.dt_bias": "ssm_dt.bias",
    "linear_attn.conv1d": "ssm_conv1d",
    "linear_attn.norm": "ssm_norm",
    "linear_attn.out_proj": "ssm_out",
}
TENSOR_PATTERN = re.compile(r"(?:model\.)?(?:language_model\.)?(?:layers\.(\d+)\.)?(.+?)(\.weight|\.bias)?")


def write(path, keys, tensors, **options):
    """Writes `keys`, typed by their Python values, and `tensors`: arrays, or pairs of bytes and their GGUF type."""
    writer = gguf.GGUFWriter(path, keys["general.architecture"], **options)
    add = {bool: writer.add_bool, int: writer.add_uint32, float: writer.add_float32, str: writer.add_string}
    for key, value in keys.items():
        if isinstance(value, np.ndarray):
            writer.add_key_value(key, value.tolist(), gguf.GGUFValueType.ARRAY, gguf.GGUFValueType.UINT64)
        elif key != "general.architecture":
            add.get(type(value), writer.add_array)(key, value)
    for name, tensor in tensors.items():
        values, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, np.ascontiguousarray(values), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def rope_settings(config):
    return config | (config.get("rope_parameters") or config.get("rope_scaling") or {})


def head_size(config):
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def model_keys(architecture, config):
    rope = rope_settings(config)
    turned = int(head_size(config) * rope.get("partial_rotary_factor", 1))
    keys = {
        "block_count": config["num_hidden_layers"],
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config.get("intermediate_size") or config["moe_intermediate_size"],
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": config["num_key_value_heads"],
        "attention.key_length": head_size(config),
        "attention.value_length": head_size(config),
        "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "rope.freq_base": float(rope["rope_theta"]),
        "rope.dimension_count": turned,
    }
    if rope.get("rope_type") in ("linear", "yarn"):
        keys |= {"rope.scaling.type": rope["rope_type"], "rope.scaling.factor": float(rope["factor"])}
    if rope.get("rope_type") == "yarn":
        keys["rope.scaling.original_context_length"] = rope["original_max_position_embeddings"]
    if architecture.endswith("moe"):
        keys |= {
            "expert_count": config.get("num_experts") or config["num_local_experts"],
            "expert_used_count": config["num_experts_per_tok"],
            "expert_feed_forward_length": config["moe_intermediate_size"],
        }
    if architecture == "qwen35moe":
        keys["expert_shared_feed_forward_length"] = config["shared_expert_intermediate_size"]
    if architecture.startswith("qwen35"):
        keys |= {
            "rope.dimension_sections": [*rope["mrope_section"], 0],
            "ssm.conv_kernel": config["linear_conv_kernel_dim"],
            "ssm.state_size": config["linear_key_head_dim"],
            "ssm.group_count": config["linear_num_key_heads"],
            "ssm.time_step_rank": config["linear_num_value_heads"],
            "ssm.inner_size": config["linear_num_value_heads"] * config["linear_value_head_dim"],
            "full_attention_interval": config["layer_types"].index("full_attention") + 1,
        }
    return {"general.architecture": architecture} | {f"{architecture}.{key}": value for key, value in keys.items()}


def tokenizer_keys(folder):
    """For tokenizers that split text as SmolLM2's does."""
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    config = json.loads((folder / "tokenizer_config.json").read_text())
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    kinds = [gguf.TokenType.NORMAL.value] * len(tokens)
    for token in tokenizer["added_tokens"]:
        kinds[token["id"]] = (gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED).value
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": kinds,
        "tokenizer.ggml.merges": [m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]],
        "tokenizer.ggml.bos_token_id": ids[config["bos_token"]],
        "tokenizer.ggml.eos_token_id": ids[config["eos_token"]],
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.chat_template": config["chat_template"],
    }


def swap_groups(values, outer, inner):
    """Rows in the order [outer][inner][rest] become [inner][outer][rest]."""
    return values.reshape(outer, inner, -1).swapaxes(0, 1).reshape(values.shape)


def as_llama(name, values, config):
    if re.search(r"attn_[qk]\.", name):  # RoPE's pairs become neighbours
        heads = values.reshape(-1, head_size(config), *values.shape[1:])
        values = np.concatenate([swap_groups(head, 2, len(head) // 2) for head in heads])
    return name, values


def as_qwen35(name, values, config):
    key_heads = config["linear_num_key_heads"]

    def tiled(rows):
        return swap_groups(rows, key_heads, config["linear_num_value_heads"] // key_heads)

    kind = name.split(".")[2] if name.startswith("blk.") else name.split(".")[0]
    if kind in ("attn_qkv", "ssm_conv1d"):
        query_key, value = np.split(values.squeeze(), [2 * key_heads * config["linear_key_head_dim"]])
        values = np.concatenate([query_key, tiled(value)])
    elif kind in ("attn_gate", "ssm_alpha", "ssm_beta", "ssm_dt"):
        values = tiled(values)
    elif kind == "ssm_a":
        values = -np.exp(tiled(values))
    elif kind == "ffn_gate_inp_shexp":
        values = values.squeeze()
    elif kind == "ssm_out":
        values = tiled(values.T).T
    elif kind.endswith("norm") and kind != "ssm_norm":
        values = values + 1
    return name.replace("ffn_norm", "post_attention_norm"), values


def llama3_divisors(config):
    rope, size = rope_settings(config), head_size(config)
    turns = (
        rope["original_max_position_embeddings"] / (2 * np.pi) / rope["rope_theta"] ** (np.arange(0, size, 2) / size)
    )
    return 1 / np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [1 / rope["factor"], 1])


def with_stacked_experts(tensors):
    """From a tensor for each expert, or from gate and up in one."""
    result, stacks = {}, {}
    for name, tensor in tensors.items():
        values = tensor.float().numpy()
        if found := re.fullmatch(r"(.*experts)\.(\d+)(.*)", name):
            stacks.setdefault(found[1] + found[3], {})[int(found[2])] = values
        elif name.endswith("gate_up_proj"):
            for part, half in zip(("gate", "up"), np.split(values, 2, axis=1), strict=True):
                result[name.replace("gate_up", part) + ".weight"] = half
        else:
            result[name + ".weight" * name.endswith("experts.down_proj")] = values
    return result | {name: np.stack([stack[i] for i in sorted(stack)]) for name, stack in stacks.items()}


def contents(folder, matrix_type=np.float32):
    """The keys and the tensors of a folder's GGUF form."""
    from safetensors.torch import load_file  # slow to import, and not needed once a file is cached

    config = json.loads((folder / "config.json").read_text())
    architecture = ARCHITECTURES[config["model_type"]]
    config = config.get("text_config", config)
    tensors = {}
    for file in sorted(folder.glob("*.safetensors")):
        for stored, values in with_stacked_experts(load_file(file)).items():
            if "visual." in stored:
                continue
            layer, stem, suffix = TENSOR_PATTERN.fullmatch(stored).groups("")
            name = (layer and f"blk.{layer}.") + TENSOR_NAMES[stem] + suffix
            if adapt := {"llama": as_llama, "qwen35": as_qwen35}.get(architecture.removesuffix("moe")):
                name, values = adapt(name, values, config)
            tensors[name] = values.astype(matrix_type) if values.ndim == 2 and "conv1d" not in name else values
    if rope_settings(config).get("rope_type") == "llama3":
        tensors["rope_freqs.weight"] = llama3_divisors(config).astype(np.float32)
    return model_keys(architecture, config) | tokenizer_keys(folder), tensors


def convert(folder, path, matrix_type=np.float32):
    write(path, *contents(folder, matrix_type))
    return path
