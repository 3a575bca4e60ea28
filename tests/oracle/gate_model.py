"""A small Qwen3.5 with random weights, large enough for every kind of block that a Q4_K_M file mixes."""

import subprocess

import gguf_writer
import numpy as np
import tiny_models

WIDTH, FEED_FORWARD = 512, 1024
HEADS, KV_HEADS, HEAD = 4, 2, 256
KEY_HEADS, VALUE_HEADS, DELTA_HEAD, TAPS = 2, 6, 128, 4
EXPERTS, CHOSEN, EXPERT_WIDTH = 16, 4, 256
LAYERS = ["linear_attention"] * 3 + ["full_attention"]

# Trained models have a few channels far louder than the rest, which is what makes 8-bit activations hard.
LOUD_CHANNELS, LOUD_GAIN = slice(5, None, 256), 40

CONFIG = {
    "num_hidden_layers": len(LAYERS),
    "layer_types": LAYERS,
    "max_position_embeddings": 1024,
    "hidden_size": WIDTH,
    "intermediate_size": FEED_FORWARD,
    "num_experts": EXPERTS,
    "num_experts_per_tok": CHOSEN,
    "moe_intermediate_size": EXPERT_WIDTH,
    "shared_expert_intermediate_size": EXPERT_WIDTH,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "head_dim": HEAD,
    "rms_norm_eps": 1e-6,
    "rope_parameters": {"rope_theta": 1e7, "partial_rotary_factor": 0.25, "mrope_section": [11, 11, 10]},
    "linear_conv_kernel_dim": TAPS,
    "linear_num_key_heads": KEY_HEADS,
    "linear_num_value_heads": VALUE_HEADS,
    "linear_key_head_dim": DELTA_HEAD,
    "linear_value_head_dim": DELTA_HEAD,
}


class Weights:
    """With any gain the model computes the same function: what a norm amplifies, its readers damp."""

    def __init__(self, gain, experts):
        self.experts = experts
        self.random = np.random.default_rng(1)
        self.gains = np.ones(WIDTH)
        self.gains[LOUD_CHANNELS] = gain

    def matrix(self, rows, columns):
        return self.random.normal(0, columns**-0.5, (rows, columns))

    def norm(self, size):
        return self.random.normal(1, 0.1, size)

    def loud_norm(self):
        return self.norm(WIDTH) * self.gains

    def reader(self, rows):
        return self.matrix(rows, WIDTH) / self.gains

    def attention(self):
        return {
            "attn_q.weight": self.reader(2 * HEADS * HEAD),
            "attn_k.weight": self.reader(KV_HEADS * HEAD),
            "attn_v.weight": self.reader(KV_HEADS * HEAD),
            "attn_q_norm.weight": 3 * self.norm(HEAD),  # attention spread evenly would hide its faults
            "attn_k_norm.weight": self.norm(HEAD),
            "attn_output.weight": self.matrix(WIDTH, HEADS * HEAD),
        }

    def delta_net(self):
        values = VALUE_HEADS * DELTA_HEAD
        mixed = 2 * KEY_HEADS * DELTA_HEAD + values
        return {
            "attn_qkv.weight": self.reader(mixed),
            "attn_gate.weight": self.reader(values),
            "ssm_alpha.weight": self.reader(VALUE_HEADS),
            "ssm_beta.weight": self.reader(VALUE_HEADS),
            "ssm_conv1d.weight": self.matrix(mixed, TAPS),
            "ssm_a": self.random.uniform(-8, -0.5, VALUE_HEADS),
            "ssm_dt.bias": self.random.uniform(-8, -2, VALUE_HEADS),  # memories both short and long
            "ssm_norm.weight": self.norm(DELTA_HEAD),
            "ssm_out.weight": self.matrix(WIDTH, values),
        }

    def feed_forward(self, suffix="", size=FEED_FORWARD):
        return {
            f"ffn_gate{suffix}.weight": self.reader(size),
            f"ffn_up{suffix}.weight": self.reader(size),
            f"ffn_down{suffix}.weight": self.matrix(WIDTH, size),
        }

    def mixture(self):
        experts = [self.feed_forward("_exps", EXPERT_WIDTH) for _ in range(EXPERTS)]
        stacks = {name: np.stack([expert[name] for expert in experts]) for name in experts[0]}
        routers = {"ffn_gate_inp.weight": self.reader(EXPERTS), "ffn_gate_inp_shexp.weight": self.reader(1)[0]}
        return stacks | routers | self.feed_forward("_shexp", EXPERT_WIDTH)

    def layer(self, kind):
        return (self.attention() if kind == "full_attention" else self.delta_net()) | {
            "attn_norm.weight": self.loud_norm(),
            "post_attention_norm.weight": self.loud_norm(),
            **(self.mixture() if self.experts else self.feed_forward()),
        }

    def model(self):
        tensors = {
            "token_embd.weight": self.matrix(tiny_models.VOCABULARY, WIDTH),
            "output_norm.weight": self.norm(WIDTH),
            "output.weight": self.matrix(tiny_models.VOCABULARY, WIDTH),
        }
        for index, kind in enumerate(LAYERS):
            tensors |= {f"blk.{index}.{name}": values for name, values in self.layer(kind).items()}
        return {name: values.astype(np.float32) for name, values in tensors.items()}


def write(folder, loud, experts=False):
    """Returns the quantised file."""
    floats, quantised = folder / "floats.gguf", folder / "model.gguf"
    tiny_models.write_tokenizer(folder)
    keys = gguf_writer.model_keys("qwen35moe" if experts else "qwen35", CONFIG) | gguf_writer.tokenizer_keys(folder)
    gguf_writer.write(floats, keys, Weights(LOUD_GAIN if loud else 1, experts).model())
    mix = [word for rule in ("ssm_out=q5_k", "ssm_alpha=q8_0", "ssm_beta=q8_0") for word in ("--tensor-type", rule)]
    subprocess.run(["llama-quantize", *mix, floats, quantised, "Q4_K_M"], check=True, capture_output=True)
    floats.unlink()
    return quantised
