"""A tiny Qwen3.5 with an MTP head, which transformers lacks, and that head's formulas in numpy."""

import gguf_writer
import numpy as np
import tiny_models
from safetensors.numpy import load_file, save_file

LAYER_NAMES = gguf_writer.TENSOR_NAMES | {"post_attention_layernorm": "post_attention_norm"}
JOINT_NAMES = {
    "fc": "eh_proj",
    "pre_fc_norm_embedding": "enorm",
    "pre_fc_norm_hidden": "hnorm",
    "norm": "shared_head_norm",
}


def normed(x, weight):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + tiny_models.COMMON["rms_norm_eps"]) * (1 + weight)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def turned(heads, position):
    angles = position * 1e3 ** (-np.arange(8) / 8)
    pairs = (heads[:, :8] + 1j * heads[:, 8:16]) * np.exp(1j * angles)
    return np.concatenate([pairs.real, pairs.imag, heads[:, 16:]], 1)


class NumpyHead:
    """A checkpoint with a random MTP head, and that head's formulas on the hidden states that transformers gives."""

    def __init__(self, folder, model_type, tokens=None, **settings):
        import torch

        self.folder = folder
        self.model = model = tiny_models.write(folder, model_type, **settings)
        self.gguf = None if settings else gguf_writer.contents(folder)
        self.stored = load_file(folder / "model.safetensors")
        random = np.random.default_rng(2)
        shapes = {"mtp.fc.weight": (96, 192)} | {f"mtp.{name}.weight": (96,) for name in JOINT_NAMES if name != "fc"}
        shapes |= {
            "mtp.layers.0." + name.split(".layers.1.")[1]: tensor.shape
            for name, tensor in self.stored.items()
            if ".layers.1." in name
        }
        self.tensors = {
            name: random.normal(0, 0.3 if "norm" in name else shape[-1] ** -0.5, shape).astype(np.float32)
            for name, shape in shapes.items()
        }
        save_file(self.stored | self.tensors, folder / "model.safetensors", {"format": "pt"})
        self.tokens = tokens or random.integers(tiny_models.VOCABULARY, size=70).tolist()
        with torch.no_grad():
            self.hidden = model.model(torch.tensor([self.tokens])).last_hidden_state[0].numpy().astype(np.float64)
        self.embedding = model.get_input_embeddings().weight.detach().numpy()
        self.output = model.lm_head.weight.detach().numpy()

    def __getitem__(self, name):
        prefix = "mtp." if name in JOINT_NAMES else "mtp.layers.0."
        return self.tensors.get(f"{prefix}{name}.weight", self.tensors.get(prefix + name))

    def feed_forward(self, n):
        def product(gate, up, down):
            return down @ (gate @ n * sigmoid(gate @ n) * (up @ n))

        def named(stem):
            return product(*(self[f"{stem}.{part}_proj"] for part in ("gate", "up", "down")))

        def expert(e):
            if self["mlp.experts.down_proj"] is None:
                return named(f"mlp.experts.{e}")
            return product(*np.split(self["mlp.experts.gate_up_proj"][e], 2), self["mlp.experts.down_proj"][e])

        if self["mlp.gate"] is None:
            return named("mlp")
        scores = self["mlp.gate"] @ n
        chosen = np.argsort(-scores)[:2]
        routed = softmax(scores[chosen]) @ np.array([expert(e) for e in chosen])
        return routed + sigmoid(self["mlp.shared_expert_gate"] @ n) * named("mlp.shared_expert")

    def step(self, token, before, cache):
        """The normalised result for a token at the position after those in `cache`, which gains its key and value."""
        embedded = normed(self.embedding[token], self["pre_fc_norm_embedding"])
        y = self["fc"] @ np.concatenate([embedded, normed(before, self["pre_fc_norm_hidden"])])
        n = normed(y, self["input_layernorm"])
        query, gate = np.split((self["self_attn.q_proj"] @ n).reshape(6, 128), 2, 1)
        key, value = ((self[f"self_attn.{part}_proj"] @ n).reshape(2, 64) for part in "kv")
        query = turned(normed(query, self["self_attn.q_norm"]), len(cache))
        cache.append((turned(normed(key, self["self_attn.k_norm"]), len(cache)), value))
        keys, values = np.array(cache).swapaxes(0, 1).repeat(3, 2)
        mixed = np.einsum("hp,phd->hd", softmax(np.einsum("hd,phd->hp", query, keys) / 8), values)
        y = y + self["self_attn.o_proj"] @ (mixed * sigmoid(gate)).ravel()
        return normed(y + self.feed_forward(normed(y, self["post_attention_layernorm"])), self["norm"])

    def logits(self, draft):
        before = [0 * self.hidden[0], *self.hidden]
        followed, rows = [], []
        for position, token in enumerate(self.tokens):
            self.step(token, before[position], followed)
            start = max(position + 1 - draft, 0)
            result, cache = before[start], followed[:start]
            for drafted in self.tokens[start : position + 1]:
                result = self.step(drafted, result, cache)
            rows.append(self.output @ result)
        return np.array(rows)

    def as_block(self, number):
        block = {}
        for name, values in self.tensors.items():
            stem = name.removeprefix("mtp.").removeprefix("layers.0.").removesuffix(".weight")
            stem = LAYER_NAMES[stem] if "layers" in name else "nextn." + JOINT_NAMES[stem]
            block[f"blk.{number}.{stem}.weight"] = values + 1 if "norm" in stem else values
        return block
