"""Tiny gpt-oss folders, with experts in floats or in MXFP4 as OpenAI publishes them."""

import json

import tiny_models

# Its bounds are 0.6 and 9.5 pairs, so rounding them shows.
YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 256}
SETTINGS = {
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "num_local_experts": 6,
    "num_experts_per_tok": 2,
    "sliding_window": 21,
    "max_position_embeddings": 1024,
    "rope_parameters": YARN | {"truncate": False},
}
# Like 2880, the width is a multiple of 64 and no more.
PUBLISHED = {"hidden_size": 320, "intermediate_size": 352}
# What the products of gate and up and of down should come to. The first must often pass the limit of 7.
DEVIATIONS = {"gate_up_proj": 5, "down_proj": 0.05}


def write(folder, mxfp4, **settings):
    """Saves a model in bf16 with its tokenizer, and returns it in f32."""
    import torch
    from safetensors.torch import save_file
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    model = tiny_models.write(folder, "gpt_oss", "bfloat16", **SETTINGS | (PUBLISHED if mxfp4 else {}) | settings)
    stored = {}
    for name, parameter in model.named_parameters():
        values, deviation = parameter.data, DEVIATIONS.get(name.rpartition(".")[2])
        if name.endswith("sinks"):
            values.normal_(2, 2)
        elif name.endswith("proj_bias"):
            values.normal_(0, 2 if "gate_up" in name else 0.5)
        elif deviation:
            values.normal_(0, deviation * values.shape[1] ** -0.5)
        if deviation and mxfp4:
            experts, columns, rows = values.shape
            blocks = torch.randint(256, (experts, rows, columns // 32, 16), dtype=torch.uint8)
            usual = 127 + round(values.std().div(3).log2().item())
            scales = torch.randint(usual - 2, usual + 2, blocks.shape[:3], dtype=torch.uint8)
            stored |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
            values.copy_(convert_moe_packed_tensors(blocks, scales))
        else:
            stored[name] = values.bfloat16()
            values.copy_(stored[name])
    save_file(stored, folder / "model.safetensors", {"format": "pt"})
    if mxfp4:
        as_published(folder / "config.json")
    return model


def as_published(config):
    rope = json.loads(config.read_text())["rope_parameters"]
    tiny_models.edit_json(
        config,
        rope_parameters=None,
        rope_theta=rope.pop("rope_theta"),
        rope_scaling=rope,
        swiglu_limit=7.0,
        experts_per_token=SETTINGS["num_experts_per_tok"],
        quantization_config={"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]},
    )
