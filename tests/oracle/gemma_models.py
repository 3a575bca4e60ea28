"""Small Gemma checkpoints written by transformers, with their tokenizers and their GGUF forms."""

import json
import re

import gguf_writer
import numpy as np
import tiny_models
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

CONTROLS = ["<pad>", "<eos>", "<bos>", "<unk>", "<start_of_turn>", "<end_of_turn>", "<|turn>", "<turn|>", "<|think|>"]
# Gemma 4's GGUF files mark these as visible text.
TAGS = ["<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|tool_response>", "<tool_response|>", '<|"|>']
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
TENSOR_NAMES = gguf_writer.TENSOR_NAMES | {
    "post_attention_layernorm": "post_attention_norm",
    "pre_feedforward_layernorm": "ffn_norm",
    "post_feedforward_layernorm": "post_ffw_norm",
    "pre_feedforward_layernorm_2": "pre_ffw_norm_2",
    "post_feedforward_layernorm_1": "post_ffw_norm_1",
    "post_feedforward_layernorm_2": "post_ffw_norm_2",
    "layer_scalar": "layer_output_scale.weight",
    "router.proj": "ffn_gate_inp",
    "router.scale": "ffn_gate_inp.scale",
    "router.per_expert_scale": "ffn_down_exps.scale",
    "experts.gate_up_proj": "ffn_gate_up_exps.weight",
    "experts.down_proj": "ffn_down_exps.weight",
    "embed_tokens_per_layer": "per_layer_token_embd",
    "per_layer_model_projection": "per_layer_model_proj",
    "per_layer_projection_norm": "per_layer_proj_norm",
    "per_layer_input_gate": "inp_gate",
    "per_layer_projection": "proj",
    "post_per_layer_input_norm": "post_norm",
}


def tokenizer_of(pieces, merges):
    """With the steps that Gemma's tokenizer.json has."""
    vocabulary = {token: id for id, token in enumerate(dict.fromkeys([*CONTROLS, *TAGS, *BYTES, *pieces]))}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.post_processor = processors.TemplateProcessing(single="<bos> $A", special_tokens=[("<bos>", 2)])
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    tokenizer.add_special_tokens([AddedToken(token, normalized=False) for token in CONTROLS + TAGS])
    return tokenizer


def tokenizer_keys(tokenizer, model):
    """The model "llama" merges by scores, of which some are equal here, and "gemma4" by rank."""
    tokens = [tokenizer.id_to_token(id) for id in range(tokenizer.get_vocab_size())]
    added = tokenizer.get_added_tokens_decoder()
    kinds = [3 if t in CONTROLS else 4 if id in added else 6 if t in BYTES else 1 for id, t in enumerate(tokens)]
    keys = {
        "model": model,
        "tokens": [t.replace("▁", " ") if kind == 4 else t for t, kind in zip(tokens, kinds, strict=True)],
        "token_type": kinds,
        "scores": [-float(id // 3) for id in range(len(tokens))],
        "bos_token_id": 2,
        "eos_token_id": 1,
        "unknown_token_id": 3,
        "add_bos_token": True,
        "add_space_prefix": False,
    }
    if model == "gemma4":
        keys["merges"] = [" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]]
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}


TOKENIZER = tokenizer_of(["▁", "\n", "t", "h", "th", "▁t"], [("t", "h"), ("▁", "t")])
GEMMA3 = {"num_hidden_layers": 6, "head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 21}
GEMMA4 = {
    "num_hidden_layers": 2,
    "layer_types": ["sliding_attention", "full_attention"],
    "head_dim": 32,
    "global_head_dim": 64,
    "sliding_window": 21,
    "hidden_size_per_layer_input": 0,
    "final_logit_softcapping": 2.0,
}
ROPE3 = {
    "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6},
    "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
}


def write(folder, model_type, seed=1, **settings):
    """Saves a model with its tokenizer, and returns it."""
    import torch
    import transformers

    torch.manual_seed(seed)
    size = TOKENIZER.get_vocab_size()
    own = {"vocab_size": size, "vocab_size_per_layer_input": size, "bos_token_id": 2, "eos_token_id": 1}
    settings = tiny_models.COMMON | own | {"max_position_embeddings": 1024} | settings
    if model_type == "gemma3":
        vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
        config = transformers.Gemma3Config(text_config=settings, vision_config=vision)
        model = transformers.Gemma3ForConditionalGeneration(config)
    elif model_type == "gemma4":
        vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "position_embedding_size": 8}
        config = transformers.Gemma4Config(text_config=settings, vision_config=vision)
        model = transformers.Gemma4ForConditionalGeneration(config)
    elif model_type == "gemma4_unified":
        vision = {"mm_embed_dim": 8, "output_proj_dims": 8, "mm_posemb_size": 8, "patch_size": 2}
        config = transformers.Gemma4UnifiedConfig(text_config=settings, vision_config=vision)
        model = transformers.Gemma4UnifiedForConditionalGeneration(config)
    else:
        model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(model_type, **settings))
    for name, tensor in model.state_dict().items():
        if name.endswith(("layer_scalar", "scale")):
            tensor.uniform_(0.5, 1.5)
        else:
            tiny_models.randomise(name, tensor)
        if name.endswith("router.proj.weight"):
            tensor.mul_(tensor.shape[-1] ** 0.5)
        if model_type.startswith("gemma4") and name.endswith("k_norm.weight"):
            tensor.mul_(2 * len(tensor) ** -0.5)  # nothing else scales the scores
    model.save_pretrained(folder)
    TOKENIZER.save(str(folder / "tokenizer.json"))
    return model.eval()


def closest_route(model, tokens):
    """The least gap between the router's logits for a chosen expert and for one that was passed over."""
    import torch

    gaps = []

    def note(module, inputs, logits):
        best = logits.topk(model.config.top_k_experts + 1).values
        gaps.append(float((best[..., -2] - best[..., -1]).min()))

    hooks = [part.register_forward_hook(note) for name, part in model.named_modules() if name.endswith("router.proj")]
    with torch.no_grad():
        model(torch.tensor([tokens]))
    for hook in hooks:
        hook.remove()
    return min(gaps, default=np.inf)


def gemma4_keys(config):
    layers = [config.per_layer_config[layer] for layer in range(config.num_hidden_layers)]
    first_borrower = config.num_hidden_layers - config.num_kv_shared_layers
    doubled = [config.use_double_wide_mlp and layer >= first_borrower for layer in range(len(layers))]
    keys = {
        "feed_forward_length": [config.intermediate_size * (1 + flag) for flag in doubled],
        "attention.head_count_kv": [layer.num_key_value_heads for layer in layers],
        "attention.sliding_window_pattern": [kind == "sliding_attention" for kind in config.layer_types],
        "attention.shared_kv_layers": config.num_kv_shared_layers,
        "embedding_length_per_layer_input": config.hidden_size_per_layer_input,
    }
    for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
        keys |= {key: layers[-1].head_dim, f"{key}_swa": layers[0].head_dim}
    if config.enable_moe_block:
        keys |= {"expert_count": config.num_experts, "expert_used_count": config.top_k_experts}
        keys["expert_feed_forward_length"] = config.moe_intermediate_size
    return keys


def gemma3_keys(config):
    keys = {
        "feed_forward_length": config.intermediate_size,
        "attention.head_count_kv": config.num_key_value_heads,
        "attention.key_length": config.head_dim,
        "attention.value_length": config.head_dim,
    }
    if factor := config.rope_parameters["full_attention"].get("factor"):
        keys |= {"rope.scaling.type": "linear", "rope.scaling.factor": factor}
    return keys


def gguf_contents(model):
    config = model.config.get_text_config()
    architecture = config.model_type.removesuffix("_text")
    keys = {
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "attention.head_count": config.num_attention_heads,
        "attention.layer_norm_rms_epsilon": config.rms_norm_eps,
        "attention.sliding_window": config.sliding_window,
        "rope.freq_base": config.rope_parameters["full_attention"]["rope_theta"],
        "rope.freq_base_swa": config.rope_parameters["sliding_attention"]["rope_theta"],
        "final_logit_softcapping": config.final_logit_softcapping or 0.0,
    } | (gemma4_keys if architecture == "gemma4" else gemma3_keys)(config)
    tensors = {}
    for stored, tensor in model.state_dict().items():
        if not re.search("vision|multi_modal|lm_head", stored):
            layer, stem, suffix = gguf_writer.TENSOR_PATTERN.fullmatch(stored).groups("")
            offset = architecture == "gemma3" and stem.endswith("norm")
            tensors[(layer and f"blk.{layer}.") + TENSOR_NAMES[stem] + suffix] = tensor.numpy() + offset
    if architecture == "gemma4":
        pairs = keys["rope.dimension_count"] // 2
        tensors["rope_freqs.weight"] = np.where(np.arange(pairs) < pairs // 4, 1, 1e30).astype(np.float32)
    keys = {"general.architecture": architecture} | {f"{architecture}.{key}": value for key, value in keys.items()}
    return keys | tokenizer_keys(TOKENIZER, "gemma4" if architecture == "gemma4" else "llama"), tensors
