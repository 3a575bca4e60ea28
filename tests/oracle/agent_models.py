"""Tiny checkpoints of Qwen3-Next, Mistral 3 and Muse Glimmer, also in FP8, and changed copies of GGUF files."""

import shutil

import gguf
import gguf_writer
import tiny_models

QWEN3NEXT = tiny_models.QWEN35 | {
    "rope_parameters": {"rope_theta": 1e3, "partial_rotary_factor": 0.25},
    "linear_key_head_dim": 16,
    "num_experts": 6,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 32,
}
YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 8.0, "original_max_position_embeddings": 32}
GROWING = YARN | {"mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.3}
MISTRAL = {"model_type": "mistral", "head_dim": 32, "sliding_window": None, "rope_parameters": {"rope_theta": 500.0}}
MINISTRAL = MISTRAL | {"model_type": "ministral3", "rope_parameters": GROWING}
# A window of 21 has a ring of 128 tokens.
MUSE = {
    "num_hidden_layers": 4,
    "head_dim": 32,
    "sliding_window": 21,
    "rope_parameters": {"rope_theta": 500.0},
    "qk_scale_factor": 1.5,
    "output_multiplier": 2.0,
    "final_logit_softcapping": 4.0,
    "rms_norm_eps": 0.02,
}
TOWER = {"num_hidden_layers": 1, "hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}


def saved(model, folder):
    for name, parameter in model.named_parameters():
        tiny_models.randomise(name, parameter.data)
    model.save_pretrained(folder)
    tiny_models.write_tokenizer(folder)
    return model.eval()


def write_mistral3(folder, text, tied=False):
    """With a vision tower, as published."""
    import torch
    import transformers

    torch.manual_seed(1)
    text = tiny_models.COMMON | text | {"tie_word_embeddings": tied}
    config = transformers.Mistral3Config(text_config=text, vision_config=dict(TOWER), tie_word_embeddings=tied)
    return saved(transformers.Mistral3ForConditionalGeneration(config), folder)


def write_muse(folder, **settings):
    import torch
    import transformers

    torch.manual_seed(1)
    text, sizes = tiny_models.COMMON | MUSE | settings, {"out_hidden_size": 64, "projector_hidden_size": 16}
    config = transformers.MuseGlimmerConfig(text_config=text, vision_config=dict(TOWER), **sizes)
    return saved(transformers.MuseGlimmerForConditionalGeneration(config), folder)


def closest_route(model, tokens):
    """The least gap between the router's logits for a chosen expert and for one that was passed over."""
    import torch

    with torch.no_grad():
        logits = torch.stack(model(torch.tensor([tokens]), output_router_logits=True).router_logits)
    best = logits.topk(model.config.num_experts_per_tok + 1).values
    return float((best[..., -2] - best[..., -1]).min())


def in_fp8(weights, block):
    """The codes, the scales, and the weights that they stand for. The scales differ widely between blocks."""
    import torch

    rows, columns = block or weights.shape
    grid = -(-len(weights) // rows), -(-weights.shape[1] // columns)
    scales = (weights.abs().max() / 400 * 2 ** torch.empty(grid).uniform_(0, 9)).bfloat16()
    spread = scales.float().repeat_interleave(rows, 0).repeat_interleave(columns, 1)[: len(weights), : weights.shape[1]]
    codes = (weights / spread).to(torch.float8_e4m3fn)
    return codes, scales if block else scales.reshape(()), codes.float() * spread


def quantise(folder, model, block=None):
    """Rewrites the folder as Mistral publishes FP8 or, with a block's shape, as Qwen does. Returns its model in f32."""
    import torch
    from safetensors.torch import load_file, save_file

    widened = shutil.copytree(folder, folder.with_name("widened"))
    stored, plain = (load_file(widened / "model.safetensors") for _ in range(2))
    for name in [name for name in stored if "_proj" in name and "layers" in name and "vision" not in name]:
        stored[name], stored[f"{name}_scale_inv"], plain[name] = in_fp8(stored[name], block)
        if not block:
            stored[name.replace("weight", "activation_scale")] = torch.tensor(0.1, dtype=torch.bfloat16)
    save_file(stored, folder / "model.safetensors", {"format": "pt"})
    save_file({name: each.clone() for name, each in plain.items()}, widened / "model.safetensors", {"format": "pt"})
    scheme = {"quant_method": "fp8", "activation_scheme": "dynamic" if block else "static", "weight_block_size": block}
    tiny_models.edit_json(folder / "config.json", quantization_config=scheme)
    return type(model).from_pretrained(widened).eval()


def rewritten(source, path, change):
    """A copy of a GGUF of floats, after `change` has edited its keys and its tensors."""
    reader = gguf.GGUFReader(source)
    keys = {key: field.contents() for key, field in reader.fields.items() if not key.startswith("GGUF.")}
    tensors = {tensor.name: tensor.data for tensor in reader.tensors}
    change(keys, tensors)
    gguf_writer.write(path, keys, tensors)
    return path
