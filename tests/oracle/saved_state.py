"""Two tiny models with every kind of state, a conversation with them, and the files that a server saves of it.

The samples in tests/samples were saved from exactly these weights and tokens, so neither may change.
"""

import struct
from dataclasses import dataclass

import gguf_writer
import numpy as np
import xxhash
from drafting import QUICK
from serving import LETTER_OF, Server, cached

WIDTH, HEAD, HEADS, KV_HEADS, LAYERS = 32, 32, 4, 2, 4
VOCABULARY = [*LETTER_OF.values(), "~~", "<|end|>"]
LETTERS = "abcde"


def write_model(path, architecture, settings, tensors_of_layer):
    """`tensors_of_layer` gives each tensor's shape, for random weights, or else its values."""
    shapes = {"token_embd.weight": (len(VOCABULARY), WIDTH), "output.weight": (len(VOCABULARY), WIDTH)}
    shapes["output_norm.weight"] = np.full(WIDTH, 2)
    for layer in range(LAYERS):
        feed_forward = {f"ffn_{name}.weight": (WIDTH, WIDTH) for name in ("gate", "up", "down")}
        shapes |= {f"blk.{layer}.{name}": shape for name, shape in (feed_forward | tensors_of_layer(layer)).items()}
    random = np.random.RandomState(1)  # whose stream numpy never changes
    tensors = {
        name: np.float32(random.uniform(-2, 2, shape) / shape[1] ** 0.5 if isinstance(shape, tuple) else shape)
        for name, shape in shapes.items()
    }
    settings = settings | {
        "block_count": LAYERS,
        "context_length": 256,
        "embedding_length": WIDTH,
        "feed_forward_length": WIDTH,
        "attention.head_count": HEADS,
        "attention.head_count_kv": KV_HEADS,
        "attention.key_length": HEAD,
        "attention.value_length": HEAD,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.freq_base": 1e4,
    }
    keys = {f"{architecture}.{key}": value for key, value in settings.items()} | {
        "general.architecture": architecture,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "qwen35",
        "tokenizer.ggml.tokens": VOCABULARY,
        "tokenizer.ggml.token_type": [1] * (len(VOCABULARY) - 1) + [3],
        "tokenizer.ggml.merges": ["~ ~"],
        "tokenizer.ggml.eos_token_id": len(VOCABULARY) - 1,
    }
    gguf_writer.write(path, keys, tensors)
    return path


def attention(query_rows):
    rows = {"q": query_rows, "k": KV_HEADS * HEAD, "v": KV_HEADS * HEAD}
    tensors = {f"attn_{name}.weight": (count, WIDTH) for name, count in rows.items()}
    tensors |= {f"attn_{name}_norm.weight": np.full(HEAD, 1.3) for name in "qk"}
    return tensors | {"attn_output.weight": (WIDTH, HEADS * HEAD)}


def norms(*names):
    return {f"{name}_norm.weight": np.ones(WIDTH) for name in names}


def write_hybrid(path):
    """Delta layers take turns with attention layers."""
    inner = 2 * HEAD
    rows = {"attn_qkv": 3 * inner, "attn_gate": inner, "ssm_alpha": 2, "ssm_beta": 2}
    delta = {f"{name}.weight": (count, WIDTH) for name, count in rows.items()} | {
        "ssm_conv1d.weight": (3 * inner, 4),
        "ssm_dt.bias": np.ones(2),
        "ssm_a": np.full(2, -0.01),
        "ssm_norm.weight": np.ones(HEAD),
        "ssm_out.weight": (WIDTH, inner),
    }
    sizes = {"conv_kernel": 4, "state_size": HEAD, "group_count": 2, "time_step_rank": 2, "inner_size": inner}
    settings = {f"ssm.{key}": value for key, value in sizes.items()}
    settings |= {"full_attention_interval": 2, "rope.dimension_count": 8}
    gated = attention(2 * HEADS * HEAD)
    return write_model(
        path, "qwen35", settings, lambda layer: (gated if layer % 2 else delta) | norms("attn", "post_attention")
    )


def write_windowed(path):
    """Layers with a window, whose ring holds 128 tokens, take turns with layers that see everything."""
    settings = {"attention.sliding_window": 40, "attention.sliding_window_pattern": 2}
    tensors = attention(HEADS * HEAD) | norms("attn", "post_attention", "ffn", "post_ffw")
    return write_model(path, "gemma3", settings, lambda _: tensors)


@dataclass(frozen=True)
class Conversation:
    """A first turn of `length` tokens, and a second that adds a few."""

    model: str
    kv: str
    device: str
    length: int = 68

    def __str__(self):
        return f"{self.model}-{self.kv}-{self.device}"

    def serve(self, folder, state, **options):
        model = folder / f"{self.model}.gguf"
        if not model.exists():
            {"hybrid": write_hybrid, "windowed": write_windowed}[self.model](model)
        flags = ("--state-dir", state, "--kv", self.kv, "--precision", "exact", "--parallel", 1, *QUICK[self.device])
        return Server(model, *flags, device=self.device, **options)

    def complete(self, server, length):
        tokens = np.random.RandomState(2).randint(256, size=length).tolist()
        favoured = {VOCABULARY.index(letter): 50 for letter in LETTERS}
        request = {"prompt": tokens, "max_tokens": 1, "logit_bias": favoured, "logprobs": len(LETTERS)}
        return server.json("/v1/completions", request)

    def first_turn(self, server):
        self.complete(server, self.length)

    def second_turn(self, server):
        """How many tokens came from the cache, and the log probabilities of LETTERS after them."""
        reply = self.complete(server, self.length + 2)
        (chances,) = reply["choices"][0]["logprobs"]["top_logprobs"]
        return cached(reply), np.array([chances[letter] for letter in LETTERS])


def digest(*parts):
    """As Digest::then in src/base chains them."""

    def halves(data):
        return struct.pack("<QQ", *divmod(xxhash.xxh3_128_intdigest(data), 2**64))

    result = bytes(16)
    for part in parts:
        result = halves(result + halves(part))
    return result


@dataclass
class StateFile:
    """Version 1 of a page or a snapshot on disk."""

    start: bytes  # the magic word, the version, and which of the two it is
    identity: bytes
    key: bytes
    state: bytes

    @classmethod
    def parse(cls, data):
        start, identity, key, _checksum = struct.unpack_from("16s16s280s16s", data)
        return cls(start, identity, key, data[328:])

    @classmethod
    def all_in(cls, folder):
        return [cls.parse(path.read_bytes()) for path in sorted(folder.glob("*.ridge-state"))]

    @property
    def is_page(self):
        return self.start.endswith(bytes(4))

    def write_to(self, folder):
        header = self.start + self.identity + self.key
        name = "{:016x}{:016x}.ridge-state".format(*struct.unpack("<QQ", digest(header + bytes(16), b"")))
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / name).write_bytes(header + digest(header + bytes(16), self.state) + self.state)
