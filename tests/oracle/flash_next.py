"""A tiny Qwen3.8-Flash-Next written by transformers, its GGUF form, and an MTP head made of transformers' layers."""

import json

import gguf_writer
import numpy as np
import tiny_models

STREAMS, WIDTH, LAYERS, BUDGET = 4, 96, 4, 24
SETTINGS = tiny_models.QWEN35 | {
    "num_experts": 6,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 32,
    "output_gate_type": "sigmoid",
    "hc_count": STREAMS,
    "hc_lowrank": 20,
    "ple_layer_ids": [3],
    "heads_per_ngram": 2,
    "ngram_vocab_size_base": 1000,
    "split_ngram_parts": 7,
    # With few heads many blocks would score exactly 0, and which of those are taken is not specified.
    "indexer_n_heads": 16,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 32,
    "indexer_budget": BUDGET,
    "indexer_compress_ratio": 4,
}
CONNECTION = {"hc_norm": "norm", "input_mix_weight_down": "down", "input_mix_weight_up": "up"}
CONNECTION |= {"block_inject_weight": "inject"}
OWNERS = {"attn_hyper_connection": "hc_attn", "mlp_hyper_connection": "hc_ffn", "hyper_connection_mixer": "output_hc"}
NAMES = gguf_writer.TENSOR_NAMES | {
    f"{owner}.{part}": f"{stem}_{name}" for owner, stem in OWNERS.items() for part, name in CONNECTION.items()
}
NAMES |= {f"self_attn.indexer.{part}_layernorm": f"indexer.{part}_norm" for part in "qk"}
NAMES |= {"self_attn.indexer.index_qk_proj": "indexer.qk", "ple.conv1d": "ple_conv1d"}
NAMES |= {"ple.key_proj": "ple_key", "ple.value_proj": "ple_value"}
NAMES |= {f"ple.norm_{part}": f"ple_norm_{part}" for part in ("key", "query", "conv")}


def write(folder, model_type="qwen4_exp_text", **settings):
    import torch
    import transformers

    torch.manual_seed(1)
    settings = tiny_models.COMMON | SETTINGS | settings
    if model_type == "qwen4_exp":
        config = transformers.Qwen4ExpConfig(text_config=settings, vision_config=tiny_models.VISION)
        model = transformers.Qwen4ExpForConditionalGeneration(config)
    else:
        model = transformers.Qwen4ExpForCausalLM(transformers.Qwen4ExpTextConfig(**settings))
    for name, parameter in model.named_parameters():
        tiny_models.randomise(name, parameter.data)
    model.save_pretrained(folder)
    tiny_models.write_tokenizer(folder)
    return model.eval()


def gguf_tensors(stored, config):
    tensors = {}
    for key, values in gguf_writer.with_stacked_experts(stored).items():
        layer, stem, suffix = gguf_writer.TENSOR_PATTERN.fullmatch(key).groups("")
        if stem.endswith("ngram_embedding"):
            tensors["per_layer_token_embd.weight"] = values
        elif "ple_embedding" not in stem:
            name, values = gguf_writer.as_qwen35((layer and f"blk.{layer}.") + NAMES[stem] + suffix, values, config)
            name = name.replace("hc_post_attention", "hc_ffn")
            tensors[name] = values.squeeze() + ("ple_norm" in name or "indexer" in name and "norm" in name)
    for name in [name for name in tensors if "indexer.qk" in name]:
        both = np.split(tensors.pop(name), [-config["indexer_head_dim"]])
        tensors |= {name.replace("qk", f"{part}_proj"): rows for part, rows in zip("qk", both, strict=True)}
    return tensors


def gguf_contents(folder, model):
    config = json.loads((folder / "config.json").read_text())
    attends = [kind != "linear_attention" for kind in config["layer_types"]]
    as_qwen35 = config | {"layer_types": ["full_attention" if each else "" for each in attends]}
    keys = gguf_writer.model_keys("qwen35moe", as_qwen35) | {"general.architecture": "qwen4exp"}
    layer = config["ple_layer_ids"][0] - 1
    table = model.model.layers[layer].ple.ple_embedding
    own = {
        "hyper_connection.count": config["hc_count"],
        "hyper_connection.low_rank": config["hc_lowrank"],
        "attention.indexer.head_count": config["indexer_n_heads"],
        "attention.indexer.key_length": config["indexer_head_dim"],
        "attention.indexer.top_k": config["indexer_budget"],
        "attention.compress_ratios": [4 * each for each in attends],
        "embedding_length_per_layer_input": table.ngram_embedding.embedding_dim,
        "ple.layers": [layer],
        "ple.ngram_size": config["ngram_size"],
        "ple.heads_per_ngram": config["heads_per_ngram"],
        "ple.conv_kernel": config["ple_conv_kernel_size"],
        "ple.eos_token_id": config["eos_token_id"],
        "ple.layer_multipliers": table.layer_multipliers.numpy(),
        "ple.head_vocab_sizes": table.ngram_heads_vocab_sizes.numpy(),
        "ple.head_offsets": table.ngram_heads_offsets.numpy(),
    }
    keys = {key.replace("qwen35moe.", "qwen4exp."): value for key, value in keys.items()}
    keys |= {f"qwen4exp.{key}": value for key, value in own.items()} | gguf_writer.tokenizer_keys(folder)
    return keys, gguf_tensors(model.state_dict(), config)


class Head:
    """Transformers has no MTP head for this model, but its own layer and final mixer make up all but the first line."""

    def __init__(self, model):
        import torch
        from transformers.models.qwen4_exp import modeling_qwen4_exp as parts

        self.model, config = model, model.config
        self.parts = torch.nn.ModuleDict(
            {
                "pre_fc_norm_embedding": parts.Qwen4ExpTextRMSNorm(WIDTH, eps=config.rms_norm_eps),
                "pre_fc_norm_hidden": parts.Qwen4ExpTextRMSNorm(STREAMS * WIDTH, WIDTH, config.rms_norm_eps),
                "fc_embedding": torch.nn.Linear(WIDTH, WIDTH, bias=False),
                "fc_hidden": torch.nn.Linear(WIDTH, WIDTH, bias=False),
                "layers": torch.nn.ModuleList([parts.Qwen4ExpTextDecoderLayer(config, 1)]),
                "hyper_connection_mixer": parts.Qwen4ExpTextGatedResidual(config, use_combine=False),
            }
        ).eval()
        torch.manual_seed(2)
        for name, parameter in self.parts.named_parameters():
            tiny_models.randomise(name, parameter.data)

    def add_to(self, folder):
        from safetensors.torch import load_file, save_file

        own = {f"mtp.{name}": tensor for name, tensor in self.parts.state_dict().items()}
        save_file(load_file(folder / "model.safetensors") | own, folder / "model.safetensors", {"format": "pt"})

    def as_block(self):
        state, prefix = self.parts.state_dict(), f"blk.{LAYERS}."
        named = {name.replace(".0.", f".{LAYERS}."): tensor for name, tensor in state.items() if "fc_" not in name}
        tensors = gguf_tensors(named, self.model.config.to_dict())
        return {name.replace("output_hc", prefix + "nextn.hc_head"): values for name, values in tensors.items()} | {
            prefix + "nextn.eh_proj.weight": np.hstack([state["fc_embedding.weight"], state["fc_hidden.weight"]]),
            prefix + "nextn.enorm.weight": state["pre_fc_norm_embedding.weight"].numpy() + 1,
            prefix + "nextn.hnorm.weight": state["pre_fc_norm_hidden.weight"].numpy() + 1,
        }

    def streams(self, tokens, before):
        import torch

        parts, text, count = self.parts, self.model.model, len(tokens)
        x = parts.fc_hidden(parts.pre_fc_norm_hidden(before).view(count, STREAMS, WIDTH))
        x = (x + parts.fc_embedding(parts.pre_fc_norm_embedding(text.embed_tokens(tokens)))[:, None]).view(1, count, -1)
        turns = text.rotary_emb(x, torch.arange(count).expand(3, 1, -1))
        return parts.layers[0](x, turns, torch.full((1, 1, count, count), torch.finfo().min).triu(1))[0]

    def logits(self, tokens):
        """Of the second draft at each position, or of the first at the start."""
        import torch

        tokens, seen = torch.tensor(tokens), []
        with torch.no_grad(), self.model.model.layers[-1].register_forward_hook(lambda *call: seen.append(call[2][0])):
            self.model(tokens[None])
            before = torch.cat([0 * seen[0][:1], seen[0]])
            first = self.streams(tokens, before[:-1])
            rows = [first[0]]
            for end in range(1, len(tokens)):
                rows.append(self.streams(tokens[: end + 1], torch.cat([before[:end], first[end - 1 : end]]))[-1])
            return self.model.lm_head(self.parts.hyper_connection_mixer(torch.stack(rows))).numpy()
