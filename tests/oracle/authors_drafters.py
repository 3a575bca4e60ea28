"""Tiny block drafters in other people's code: DFlash and DFlash2 in their authors' package, and DSpark in SpecForge."""

import importlib
import json
import sys
import types
from dataclasses import dataclass

import numpy as np
import tiny_models
import upstream

WHEELS = {
    "dflash==0.1.0": "b3fe38d9413efc30a952c8b38b34f1dcc696ba6d7b865acbf540a34cc53afaa2",
    "specforge==0.2.0": "fbc79517adf483c6a8beea52561b1a8c8c8a99a54c820b47d2033a73966b55b0",
}
MASK = 200
# The tables must be large enough to change the picks. With larger changes to the convolutions, rounding operands to f16
# moves the authors' own logits past the limit.
GAINS = {"codebook": 4, "markov_w1": 4, "kernel_projection": 0.25}
CONFIG = tiny_models.COMMON | {"head_dim": 32, "num_attention_heads": 4, "rope_parameters": {"rope_theta": 300.0}}


def module(package, name):
    """One file of a package, without the __init__.py above it, which would import its training dependencies."""
    pin = next(pin for pin in WHEELS if pin.startswith(package))
    folder, parts = upstream.wheel(pin, WHEELS[pin]), [package, *name.split(".")]
    for depth in range(1, len(parts)):
        parent = sys.modules.setdefault(".".join(parts[:depth]), types.ModuleType(".".join(parts[:depth])))
        parent.__path__ = [str(folder.joinpath(*parts[:depth]))]
    return importlib.import_module(".".join(parts))


@dataclass
class Block:
    tokens: list[int]
    confidences: np.ndarray | None
    logits: np.ndarray


class Drafter:
    """Saves itself in `folder`. With `columns`, it has an embedding of its own, and an output for those tokens."""

    def __init__(self, folder, target, kind, own, columns=None, **settings):
        import torch
        import transformers
        from safetensors.torch import save_file

        torch.manual_seed(2)
        self.target, self.kind, self.columns = target, kind, columns
        text = target.config.get_text_config()
        sizes = {"num_target_layers": text.num_hidden_layers, "vocab_size": text.vocab_size, "block_size": 8}
        self.own = {"mask_token_id": MASK} | own
        name = f"{kind}DraftModel"
        config = transformers.Qwen3Config(**CONFIG | sizes | settings, dflash_config=self.own, architectures=[name])
        config._attn_implementation = "sdpa"
        code = module("specforge", "modeling.draft.dspark") if kind == "DSpark" else module("dflash", "model")
        self.model = getattr(code, name)(config).eval()
        config = self.with_own_layers(config)
        self.embedding, self.output = target.get_input_embeddings(), target.lm_head
        if columns is not None:
            self.embedding = self.model.embed_tokens = torch.nn.Embedding(config.vocab_size, config.hidden_size)
            self.output = self.model.lm_head = torch.nn.Linear(config.hidden_size, len(columns), bias=False)
            markov = self.model.markov_head
            markov.markov_w2 = torch.nn.Linear(markov.markov_rank, len(columns), bias=False)
            self.model.register_buffer("d2t", torch.tensor(columns) - torch.arange(len(columns)))
            config.draft_vocab_size = len(columns)
        for stored, parameter in self.model.named_parameters():
            tiny_models.randomise(stored, parameter.data)
            parameter.data *= next((gain for part, gain in GAINS.items() if part in stored), 1)
        folder.mkdir()
        (folder / "config.json").write_text(json.dumps(config.to_diff_dict()))
        tensors = {key.replace("_codebook.weight", "_codebook"): each for key, each in self.model.state_dict().items()}
        save_file(tensors, folder / "model.safetensors")

    def with_own_layers(self, config):
        return config

    def tapped(self, context):
        """The results of the model's layers, which for several streams are averaged as llama.cpp does."""
        import torch

        layers, results = self.target.get_decoder().layers, []
        hooks = [layer.register_forward_hook(lambda _, __, result: results.append(result)) for layer in layers]
        self.target(torch.tensor([context]))
        for hook in hooks:
            hook.remove()
        width = self.model.config.hidden_size
        return torch.cat(
            [results[i].reshape(1, len(context), -1, width).mean(2) for i in self.own["target_layer_ids"]], -1
        )

    def hidden(self, context, rows):
        import torch

        embedded = self.embedding(torch.tensor([rows]))
        if "input_embedding_scale" in self.own:
            embedded = self.embedding.weight[None, rows] * self.own["input_embedding_scale"]
        positions = torch.arange(len(context) + len(rows))[None]
        return self.model(position_ids=positions, noise_embedding=embedded, target_hidden=self.tapped(context))

    def block(self, context, anchor, count):
        """From the whole context, with no cache."""
        import torch

        with torch.no_grad():
            skipped = int(not getattr(self.model.config, "sample_from_anchor", self.kind == "DSpark"))
            hidden = self.hidden(context, [anchor] + [MASK] * (count - 1 + skipped))[:, skipped:]
            if self.kind == "DSpark":
                return self.chain(hidden, anchor)
            logits = self.model.compute_logits(hidden, self.output)
            tokens = logits.argmax(-1)
            if self.kind == "DFlash2":
                tokens = self.model.propose(hidden, torch.tensor([anchor]), self.output, 0)[0]
            return Block(tokens[0].tolist(), None, logits[0].numpy())

    def chain(self, hidden, anchor):
        import torch

        tokens, rows = [anchor], []
        for row in self.output(hidden)[0]:
            before = torch.tensor(tokens[-1])
            rows.append(self.model.markov_head.apply_step_logits(row, token_ids=before, hidden_states=None))
            tokens.append((self.columns or range(len(row)))[rows[-1].argmax()])
        odds = self.model.predict_confidence(hidden, prev_token_ids=torch.tensor([tokens[:-1]]))
        return Block(tokens[1:], odds[0].sigmoid().numpy(), torch.stack(rows).numpy())


class MuseAssistant(Drafter):
    """Muse Glimmer's own DFlash drafter, which transformers has."""

    def __init__(self, folder, target, kind, own, **settings):
        import torch
        import transformers

        torch.manual_seed(2)
        self.target, self.kind, self.own = target, kind, own
        settings = CONFIG | own | settings | {"mask_token_id": MASK, "block_size": 8, "pad_token_id": None}
        self.model = transformers.MuseGlimmerAssistantModel(transformers.MuseGlimmerAssistantConfig(**settings)).eval()
        self.model.compute_logits = lambda hidden, output: output(hidden)
        self.output = target.lm_head
        for stored, parameter in self.model.named_parameters():
            tiny_models.randomise(stored, parameter.data)
        self.model.save_pretrained(folder)

    def hidden(self, context, rows):
        embedded = self.target.get_input_embeddings().weight[None, rows]  # without the model's norm
        return self.model(embedded, self.tapped(context), use_cache=True).last_hidden_state


class GemmaDrafter(Drafter):
    """SpecForge's DSpark round the Gemma 4 layers of transformers, whose cache is filled from the tapped states."""

    def with_own_layers(self, config):
        import transformers

        sizes = {"hidden_size": config.hidden_size, "vocab_size": config.vocab_size, "hidden_size_per_layer_input": 0}
        heads = {"global_head_dim": 64, "attention_k_eq_v": True, "num_global_key_value_heads": 1}
        own = {"layer_types": ["full_attention"] * 2, "dflash_config": self.own, "block_size": config.block_size}
        config = transformers.Gemma4TextConfig(
            **tiny_models.COMMON | sizes | heads | own, architectures=["Gemma4DSparkModel"]
        )
        self.decoder = transformers.Gemma4TextModel(config).eval()
        self.model.layers, self.model.norm = self.decoder.layers, self.decoder.norm
        for layer in self.decoder.layers:
            layer.layer_scalar.uniform_(0.5, 1.5)
            layer.self_attn.k_norm.weight.data.zero_()  # nothing else scales the scores
        return config

    def hidden(self, context, rows):
        import torch
        import transformers

        merged, cache = self.model.hidden_norm(self.model.fc(self.tapped(context))), transformers.DynamicCache()
        turns = self.decoder.rotary_emb(merged, torch.arange(len(context))[None], "full_attention")
        for layer in self.decoder.layers:
            layer.self_attn(merged, turns, None, {}, cache)
        masks = {"full_attention": torch.zeros(1, 1, len(rows), len(context) + len(rows))}
        embedded = self.embedding(torch.tensor([rows]))
        return self.decoder(inputs_embeds=embedded, attention_mask=masks, past_key_values=cache).last_hidden_state
