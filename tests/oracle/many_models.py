"""A server with a catalogue of its own: tiny models whose replies tell which one wrote them."""

import json
import os
import string

import gguf_writer
import numpy as np
from hybrid_model import TOKENS, TURNS, write_hybrid
from serving import Server

ALPHABETS = {"early": "abcd", "late": "efgh"}


def write_speaker(path, alphabet):
    """A hybrid that greedily writes only these letters."""
    spoken = np.array([set(token) <= set(alphabet) for token in TOKENS])
    output = np.random.default_rng(2).normal(size=(len(TOKENS), 64)) * spoken[:, None]
    keys = {"tokenizer.chat_template": TURNS, "general.sampling.temp": 0.0, "qwen35.context_length": 32768}
    return write_hybrid(path, keys, {"output.weight": output.astype(np.float32)})


def write_embedder(path, width=32):
    """A random BERT of one layer."""
    random = np.random.default_rng(3)
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *string.ascii_lowercase, *(f"▁{c}" for c in string.ascii_lowercase)]
    shapes = {"token_embd.weight": (len(pieces), width), "token_types.weight": (2, width)}
    shapes["position_embd.weight"] = (64, width)
    for name in ("token_embd_norm", "blk.0.attn_output_norm", "blk.0.layer_output_norm"):
        shapes |= {f"{name}.weight": width, f"{name}.bias": width}
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down"):
        shapes |= {f"blk.0.{name}.weight": (width, width), f"blk.0.{name}.bias": width}
    sizes = {"block_count": 1, "context_length": 64, "embedding_length": width, "feed_forward_length": width}
    sizes |= {"attention.head_count": 1, "attention.layer_norm_epsilon": 1e-6, "pooling_type": 1}
    keys = {f"bert.{key}": size for key, size in sizes.items()} | {
        "general.architecture": "bert",
        "tokenizer.ggml.model": "bert",
        "tokenizer.ggml.tokens": pieces,
        "tokenizer.ggml.token_type": [3 if piece[0] == "[" else 1 for piece in pieces],
    }
    gguf_writer.write(
        path, keys, {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    )
    return path


class Shelf:
    """The models `early`, `late` and `vectors`, in a home that has no others."""

    def __init__(self, home):
        self.home = home
        self.files = {name: write_speaker(home / f"{name}.gguf", letters) for name, letters in ALPHABETS.items()}
        self.files["vectors"] = write_embedder(home / "vectors.gguf")

    def serve(self, *arguments, settings="", hub=None, device="cpu"):
        """Without models among the arguments, it serves them all."""
        aliases = "".join(f"{name} = {json.dumps(str(path))}\n" for name, path in self.files.items())
        (self.home / "models.toml").write_text(f"[aliases]\n{aliases}{settings}")
        env = {name: value for name, value in os.environ.items() if not name.upper().startswith(("HF_", "HUGGING"))}
        env |= {"HOME": self.home, "HF_HOME": self.home / "hub", "OLLAMA_MODELS": self.home / "ollama"}
        env |= {"HF_ENDPOINT": hub.url} if hub else {"HF_HUB_OFFLINE": "1"}
        flags = ["--config", self.home / "models.toml", "--spec", "off", *arguments]
        return ManyModels(None, *flags, device=device, env=env, cwd=self.home)


class ManyModels(Server):
    def loaded(self):
        """The entries of /api/ps, by name."""
        return {model["name"]: model for model in self.json("/api/ps")["models"]}

    def keep(self, model, keep_alive):
        """Loads or unloads the model as Ollama's clients do, and returns the reason that the answer gives."""
        return self.json("/api/generate", {"model": model, "keep_alive": keep_alive})["done_reason"]

    def say(self, model, messages, **fields):
        """The reply, which must be that model's."""
        reply = self.chat(messages, **{"model": model, "max_tokens": 12} | fields)
        assert (reply["model"], speaker_of(text_of(reply))) == (model, model)
        return reply

    def embed(self):
        return self.json("/v1/embeddings", {"model": "vectors", "input": "a b c"})["data"][0]["embedding"]

    def size_of(self, model):
        self.keep(model, -1)
        return self.loaded()[model]["size"]


def text_of(reply):
    return reply["choices"][0]["message"]["content"]


def speaker_of(text):
    (name,) = [name for name, letters in ALPHABETS.items() if set(text) <= set(letters)]
    return name
