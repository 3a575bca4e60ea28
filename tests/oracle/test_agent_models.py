"""Qwen3-Next, Mistral 3 and Muse Glimmer against transformers and llama.cpp, from folders and from the files of
llama.cpp's converter."""

import json
import shutil
import subprocess

import agent_models
import gguf
import numpy as np
import pytest
import tiny_models
import upstream
from agent_models import GROWING, MINISTRAL, MISTRAL, QWEN3NEXT, rewritten
from comparing import LLAMA_RESULTS, SYNTHETIC_LIMIT, TEXT, mean_kl, transformers_logits
from numpy_head import NumpyHead
from safetensors.torch import load_file, save_file
from serving import Server, cached, user

# Round the ring of Muse's window, and through six of the periods by which Mistral's queries grow.
TOKENS = np.random.default_rng(70).integers(tiny_models.VOCABULARY, size=200).tolist()
HEAD_TOKENS = TOKENS[:30]
NAMES = ["qwen3next", "devstral", "muse"]
KIN = ["qwen3next-fp8", "devstral-fp8", "ministral", "mistral-small"]


def tokens_for(form):
    """Over more tokens, some route is so close that rounding flips it."""
    return TOKENS[:100] if form.startswith("qwen3next") else TOKENS


class Models:
    def __init__(self, root):
        self.root = root
        self.head = NumpyHead(self["qwen3next"], "qwen3_next", HEAD_TOKENS, **QWEN3NEXT)
        # Every expert is chosen, since rounding the weights to f16 would flip a close route.
        plain = tiny_models.write(self["qwen3next-fp8"], "qwen3_next", **QWEN3NEXT | {"num_experts": 2})
        tied = agent_models.write_mistral3(self["devstral-fp8"], MINISTRAL, tied=True)
        # As in the larger Devstral 2, YaRN has its usual magnitude.
        text_only = MINISTRAL | {"rope_parameters": GROWING | {"mscale_all_dim": 0.0}}
        written = {
            "qwen3next": self.head.model,
            "qwen3next-fp8": agent_models.quantise(self["qwen3next-fp8"], plain, [20, 40]),
            "devstral": agent_models.write_mistral3(self["devstral"], MINISTRAL),
            "devstral-fp8": agent_models.quantise(self["devstral-fp8"], tied),
            "ministral": tiny_models.write(self["ministral"], **text_only),
            "mistral-small": agent_models.write_mistral3(self["mistral-small"], MISTRAL),
            "muse": agent_models.write_muse(self["muse"]),
        }
        self.logits = {name: transformers_logits(model, tokens_for(name)) for name, model in written.items()}
        assert agent_models.closest_route(self.head.model, tokens_for("qwen3next")) > 0.004, "take another seed"
        for name in written:  # transformers would add tokens of its own for these
            tiny_models.edit_json(self[name] / "tokenizer_config.json", unk_token="</s>", pad_token="</s>")
        # --no-mtp stays set for its architecture.
        last = {"qwen3next-fp8": ["--no-mtp"], "muse": ["--fuse-qkv"]}
        upstream.convert(
            [self[name], "--outfile", self[f"{name}.gguf"], "--outtype", "f32", *last.get(name, [])] for name in written
        )

    def __getitem__(self, form):
        name = form.removesuffix(".gguf")
        return self.root / name / ("folder" if name == form else "model.gguf")

    def divergence(self, ridge, form, *flags, path=None):
        found = ridge.logits(
            path or self[form], tokens_for(form), "--precision", "exact", *flags or ("--device", "cpu")
        )
        return mean_kl(self.logits[form.removesuffix(".gguf")], found)

    def edited(self, name, folder, **changes):
        config = shutil.copytree(self[name], folder / "edited") / "config.json"
        text = json.loads(config.read_text()).get("text_config")
        tiny_models.edit_json(config, **{"text_config": text | changes} if text else changes)
        return config.parent


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return Models(tmp_path_factory.mktemp("agents"))


def both_forms(names):
    return [name + ending for name in names for ending in ("", ".gguf")]


@pytest.mark.parametrize("form", both_forms(NAMES + KIN))
def test_matches_transformers_on_cpu(ridge, models, form):
    for batch in (1, 50, 512):
        assert models.divergence(ridge, form, "--device", "cpu", "--batch", batch) <= SYNTHETIC_LIMIT


def on_vulkan():
    marks = {("muse.gguf", 150): [], ("devstral-fp8", 1): [], ("qwen3next", 150): pytest.mark.extra}
    every = [(form, batch) for form in [*both_forms(NAMES), "devstral-fp8", "qwen3next-fp8"] for batch in (1, 150)]
    return [pytest.param(*case, marks=marks.get(case, pytest.mark.slow)) for case in every]


@pytest.mark.parametrize(("form", "batch"), on_vulkan())
def test_matches_transformers_on_vulkan(ridge, models, form, batch):
    assert models.divergence(ridge, form, "--device", "vulkan", "--batch", batch) <= SYNTHETIC_LIMIT


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    ["qwen3next-fp8 --n-cpu-moe 2", "qwen3next.gguf --gpu-layers 2", "devstral --gpu-layers 1", "muse --gpu-layers 2"],
)
def test_parts_may_stay_in_ram(ridge, models, case):
    assert models.divergence(ridge, *case.split(), "--device", "vulkan", "--batch", 33) <= SYNTHETIC_LIMIT


def llama_cpp_divergence(ridge, model, folder):
    exact = ["-ctk", "f32", "-ctv", "f32", "-fa", "off"]
    command = [*LLAMA_RESULTS, "-m", model, "-p", TEXT, "-c", "256", *exact, "-o", folder / "out.gguf"]
    subprocess.run(command, check=True)
    found = {tensor.name: tensor.data for tensor in gguf.GGUFReader(folder / "out.gguf").tensors}
    logits = ridge.logits(model, found["tokens"], "--precision", "exact", "--device", "cpu")
    return mean_kl(found["logits"].reshape(len(logits), -1), logits)


def test_devstral_matches_llama_cpp(ridge, models, tmp_path):
    """The tests' llama.cpp is older than Muse Glimmer, and needs the delta rule's keys and values of one size."""
    assert llama_cpp_divergence(ridge, models["devstral.gguf"], tmp_path) <= SYNTHETIC_LIMIT


@pytest.mark.parametrize("form", both_forms(["qwen3next"]))
def test_the_mtp_head_matches_its_formulas(ridge, models, form):
    found = ridge.logits(models[form], HEAD_TOKENS, "--precision", "exact", "--device", "cpu", "--draft", 2)
    assert mean_kl(models.head.logits(2), found) <= SYNTHETIC_LIMIT


def test_early_qwen3next_files_have_ssm_in(ridge, models, tmp_path):
    def change(_, tensors):
        for layer in (0, 2):
            del tensors[f"blk.{layer}.attn_qkv.weight"], tensors[f"blk.{layer}.attn_gate.weight"]
            stored = models.head.stored[f"model.layers.{layer}.linear_attn.in_proj_qkvz.weight"]
            tensors[f"blk.{layer}.ssm_in.weight"] = stored

    path = rewritten(models["qwen3next.gguf"], tmp_path / "early.gguf", change)
    assert models.divergence(ridge, "qwen3next", path=path) <= SYNTHETIC_LIMIT


def test_ollamas_names_for_mistrals_settings(ridge, models, tmp_path):
    def change(keys, _):
        keys["mistral3.rope.scaling.mscale"] = 1.0
        keys["mistral3.rope.scaling.mscale_all_dim"] = keys.pop("mistral3.rope.scaling.yarn_log_multiplier")
        keys["mistral3.rope.scaling_beta"] = keys.pop("mistral3.attention.temperature_scale")

    path = rewritten(models["devstral.gguf"], tmp_path / "ollama.gguf", change)
    assert models.divergence(ridge, "devstral", path=path) <= SYNTHETIC_LIMIT


def test_a_devstral_without_growing_queries_may_say_llama(ridge, models, tmp_path):
    """The converter names it so when it reads Mistral's own format."""

    def as_llama(beta):
        def change(keys, _):
            keys |= {"general.architecture": "llama", "mistral3.attention.temperature_scale": beta}
            keys |= {key.replace("mistral3", "llama"): keys.pop(key) for key in list(keys)}

        return rewritten(models["ministral.gguf"], tmp_path / "llama.gguf", change)

    rope = GROWING | {"mscale_all_dim": 0.0, "llama_4_scaling_beta": 0.0}
    model = tiny_models.write(tmp_path / "folder", **MINISTRAL | {"rope_parameters": rope})
    found = ridge.logits(as_llama(0.0), TOKENS, "--precision", "exact", "--device", "cpu")
    assert mean_kl(transformers_logits(model, TOKENS), found) <= SYNTHETIC_LIMIT
    assert "temperature_scale" in ridge.refusal("inspect", as_llama(0.1), "--device", "cpu")


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("devstral", {"rope_parameters": GROWING | {"llama_4_scaling_beta": 0.25}}),
        ("devstral", {"rope_parameters": GROWING | {"mscale": None}}),
        ("muse", {"sliding_window": 22}),
        ("muse", {"post_norm_eps": 0.02}),
        ("muse", {"final_logit_softcapping": 5.0}),
    ],
)
def test_the_limit_catches_a_wrong_setting(ridge, models, name, change, tmp_path):
    assert models.divergence(ridge, name, path=models.edited(name, tmp_path, **change)) > 10 * SYNTHETIC_LIMIT


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("devstral", {"model_type": "mistral4"}, "mistral4"),
        ("muse", {"layer_rope_theta": [500.0] * 4}, "layer_rope_theta"),
        ("muse", {"hidden_activation": "gelu"}, "only silu"),
        ("muse", {"attn_logit_softcapping": 50.0}, "attn_logit_softcapping"),
        ("qwen3next-fp8", {"quantization_config": {"quant_method": "fp8", "weight_block_size": [8, 8]}}, "its scales"),
        ("qwen3next-fp8", {"quantization_config": {"quant_method": "fp8"}}, "its scales"),
    ],
)
def test_what_would_be_computed_wrongly_is_refused(ridge, models, name, change, cause, tmp_path):
    assert cause in ridge.refusal("inspect", models.edited(name, tmp_path, **change), "--device", "cpu")


def test_fp8_without_its_scale_is_refused(ridge, models, tmp_path):
    file = models.edited("devstral-fp8", tmp_path) / "model.safetensors"
    save_file({name: each.clone() for name, each in load_file(file).items() if "up_proj.weight_" not in name}, file)
    assert "up_proj.weight is stored as F8_E4M3" in ridge.refusal("inspect", file, "--device", "cpu")


@pytest.mark.parametrize("form", ["devstral-fp8", "ministral", "mistral-small", "devstral.gguf"])
def test_ridge_converts_mistral3_for_llama_cpp_too(ridge, models, form, tmp_path):
    ridge("convert", models[form], tmp_path / "model-F16.gguf")
    assert models.divergence(ridge, form, path=tmp_path / "model-F16.gguf") <= SYNTHETIC_LIMIT
    subprocess.run(["llama-quantize", tmp_path / "model-F16.gguf", tmp_path / "wide.gguf", "F32"], check=True)
    assert llama_cpp_divergence(ridge, tmp_path / "wide.gguf", tmp_path) <= SYNTHETIC_LIMIT


def test_ridge_says_what_it_cannot_convert(ridge, models, tmp_path):
    assert "qwen3next" in ridge.refusal("convert", models["qwen3next"], tmp_path / "model-F16.gguf")
    assert "muse-glimmer" in ridge.refusal("convert", models["muse.gguf"], tmp_path / "model-F16.gguf")
    assert "cannot hold mistral3" in ridge.refusal("convert", models["devstral"], tmp_path / "model.mq4")


@pytest.mark.parametrize("name", NAMES)
def test_the_cache_and_drafts_change_no_answer(models, name, tmp_path):
    template = tmp_path / "template.jinja"
    template.write_text("{% for message in messages %}<s>{{ message.content }}</s>{% endfor %}<s>")
    flags = ("--template", template, "--precision", "exact")
    fields = {"temperature": 0, "max_tokens": 30, "logprobs": True, "ignore_eos": True}
    fields["logit_bias"] = {"64": 100, "65": 100}  # a reply of two tokens repeats itself, which gives drafts

    def chances(reply):
        return [token["logprob"] for token in reply["choices"][0]["logprobs"]["content"]]

    first = [user(TEXT + TEXT[:50]), {"role": "assistant", "content": "Yes."}, user(TEXT[:30])]
    second = [*first[:2], user("Or " + TEXT[:30])]
    with Server(models[name], *flags, "--spec", "off") as server:
        fresh = server.chat(second, **fields)
    with Server(models[name], *flags, "--spec", 4) as server:
        server.chat(first, **fields)
        resumed = server.chat(second, **fields)
        assert server.metric("draft_tokens_total") > 0
    assert cached(fresh) == 0 and cached(resumed) > len(TEXT)
    np.testing.assert_allclose(chances(resumed), chances(fresh), atol=2e-3)
