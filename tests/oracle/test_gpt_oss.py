"""gpt-oss against transformers and llama.cpp, from folders and from the files of llama.cpp's converter."""

import json
import shutil

import gguf
import gguf_writer
import gpt_oss_models
import numpy as np
import pytest
import tiny_models
import upstream
from comparing import SYNTHETIC_LIMIT, encode, mean_kl, transformers_logits
from gate import TEXT, llama_cpp, llama_cpp_exactly
from serving import Server, cached, user

EXACT = ("--precision", "exact")
FORMS = ["mxfp4", "mxfp4.gguf", "bf16", "bf16.gguf"]
TEMPLATE = """{% for message in messages %}<s>{{ message.role }}:{{ message.content }}</s>{% endfor %}
{%- if add_generation_prompt %}<s>assistant:{% endif %}"""
OLLAMA_NAMES = {
    "gpt-oss": "gptoss",
    "attn_output": "attn_out",
    "attn_sinks.weight": "attn_sinks",
    "post_attention_norm": "ffn_norm",
}


def with_rope(source, folder, **changes):
    config = shutil.copytree(source, folder) / "config.json"
    rope = json.loads(config.read_text())["rope_scaling"] | changes
    tiny_models.edit_json(config, rope_scaling={key: value for key, value in rope.items() if value is not None})
    return folder


class Models:
    """The text is long enough to pass the window and to wrap its ring."""

    def __init__(self, root):
        self.root = root
        written = {name: gpt_oss_models.write(root / name, name == "mxfp4") for name in ("mxfp4", "bf16")}
        self.tokens = encode(root / "bf16", TEXT)
        self.logits = {name: transformers_logits(model, self.tokens) for name, model in written.items()}
        # Published GGUF files do not say that YaRN's bounds are unrounded. llama.cpp always rounds them.
        published = with_rope(root / "mxfp4", root / "unstated", truncate=None)
        rounded = with_rope(root / "mxfp4", root / "rounded", truncate=True)
        upstream.convert(
            [
                [published, "--outfile", root / "mxfp4.gguf", "--outtype", "f32"],
                [root / "bf16", "--outfile", root / "bf16.gguf", "--outtype", "bf16", "--fuse-qkv"],
                [rounded, "--outfile", root / "rounded.gguf", "--outtype", "q8_0"],
            ]
        )

    def divergence(self, ridge, form, *flags, path=None):
        found = ridge.logits(path or self.root / form, self.tokens, *EXACT, *flags)
        return mean_kl(self.logits[form.removesuffix(".gguf")], found)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return Models(tmp_path_factory.mktemp("gpt-oss"))


def test_the_files_are_what_these_tests_are_about(ridge, models):
    assert b"yarn_truncate" not in (models.root / "mxfp4.gguf").read_bytes()
    assert "MXFP4" in ridge("inspect", models.root / "mxfp4.gguf", "--tensors", "--device", "cpu").stdout


@pytest.mark.parametrize("batch", [1, 50, 512])
@pytest.mark.parametrize("form", FORMS)
def test_matches_transformers_on_cpu(ridge, models, form, batch):
    assert models.divergence(ridge, form, "--device", "cpu", "--batch", batch) <= SYNTHETIC_LIMIT


def on_vulkan():
    marks = {("mxfp4", 512): [], ("bf16.gguf", 1): pytest.mark.extra}
    every = [(form, batch) for form in FORMS for batch in (1, 7, 512)]
    return [pytest.param(*case, marks=marks.get(case, pytest.mark.slow)) for case in every]


@pytest.mark.parametrize(("form", "batch"), on_vulkan())
def test_matches_transformers_on_vulkan(ridge, models, form, batch):
    assert models.divergence(ridge, form, "--device", "vulkan", "--batch", batch) <= SYNTHETIC_LIMIT


@pytest.mark.slow
@pytest.mark.parametrize("batch", [1, 33, 512])
@pytest.mark.parametrize("place", [("--n-cpu-moe", 2), ("--gpu-layers", 1)], ids=["experts", "layers"])
def test_parts_may_stay_in_ram(ridge, models, place, batch):
    assert models.divergence(ridge, "mxfp4", "--device", "vulkan", "--batch", batch, *place) <= SYNTHETIC_LIMIT


def test_ollamas_names_and_unstated_yarn_on_cpu(ridge, models, tmp_path):
    def renamed(name):
        for usual, ollamas in OLLAMA_NAMES.items():
            name = name.replace(usual, ollamas)
        return name

    reader = gguf.GGUFReader(models.root / "bf16.gguf")
    keys = {name: field.contents() for name, field in reader.fields.items() if name.startswith(("gpt-oss", "token"))}
    for unstated in ("rope.scaling.type", "rope.scaling.yarn_truncate", "expert_feed_forward_length"):
        del keys[f"gpt-oss.{unstated}"]
    keys = {"general.architecture": "gptoss"} | {renamed(name): value for name, value in keys.items()}
    tensors = {renamed(each.name): gguf.dequantize(each.data, each.tensor_type) for each in reader.tensors}
    gguf_writer.write(tmp_path / "ollama.gguf", keys, tensors)
    assert models.divergence(ridge, "bf16", "--device", "cpu", path=tmp_path / "ollama.gguf") <= SYNTHETIC_LIMIT


@pytest.fixture(scope="module")
def peer(models):
    """Exact logits from llama.cpp, and how far its quantised arithmetic strays from them."""
    model = models.root / "rounded.gguf"
    tokens, expected = llama_cpp_exactly(model, TEXT, models.root)
    return model, tokens, expected, mean_kl(expected, llama_cpp(model, TEXT, models.root, "-ub", "16")[1])


def test_matches_llama_cpp_on_cpu(ridge, peer):
    model, tokens, expected, _ = peer
    assert mean_kl(expected, ridge.logits(model, tokens, *EXACT, "--device", "cpu")) <= SYNTHETIC_LIMIT


@pytest.mark.parametrize(
    ("device", "batch"),
    [("cpu", 512), *(pytest.param("vulkan", batch, marks=pytest.mark.slow) for batch in (1, 7, 512))],
)
def test_the_fast_kernels_pass_the_gate(ridge, peer, device, batch):
    model, tokens, expected, strayed = peer
    assert mean_kl(expected, ridge.logits(model, tokens, "--device", device, "--batch", batch)) <= 2 * strayed


def test_the_limit_catches_a_wrong_setting(ridge, models, tmp_path):
    wider = shutil.copytree(models.root / "mxfp4", tmp_path / "wider")
    tiny_models.edit_json(wider / "config.json", sliding_window=22)
    for wrong in (wider, models.root / "rounded"):
        assert models.divergence(ridge, "mxfp4", "--device", "cpu", path=wrong) > 10 * SYNTHETIC_LIMIT


def test_what_would_be_computed_wrongly_is_refused(ridge, models, tmp_path):
    for change, cause in [
        ({"swiglu_limit": 8.0}, "clamps only at 7"),
        ({"quantization_config": {"quant_method": "bitsandbytes"}}, "another engine"),
        ({"intermediate_size": 320}, "settings call for"),
        ({"shared_expert_intermediate_size": 352}, "shared expert"),
    ]:
        folder = shutil.copytree(models.root / "mxfp4", tmp_path / "edited", dirs_exist_ok=True)
        tiny_models.edit_json(folder / "config.json", **change)
        assert cause in ridge.refusal("bench", folder, "--device", "cpu")
    assert "gpt-oss" in ridge.refusal("convert", models.root / "mxfp4", tmp_path / "new.gguf", "--type", "F16")


@pytest.mark.parametrize("kv", ["f16", "q8"])
def test_windows_are_reused_and_rolled_back(models, kv, tmp_path):
    template = tmp_path / "template.jinja"
    template.write_text(TEMPLATE)
    model, flags = models.root / "bf16.gguf", ("--template", template, "--kv", kv, *EXACT)
    fields = {"temperature": 0, "max_tokens": 40, "logprobs": True}

    def chances(reply):
        return [token["logprob"] for token in reply["choices"][0]["logprobs"]["content"]]

    first = [user(TEXT), {"role": "assistant", "content": "Yes."}, user("Why?")]
    second = [*first[:2], user("Or why not?")]
    with Server(model, *flags) as server:
        fresh = server.chat(second, **fields)
    with Server(model, *flags, "--spec", 4) as server:
        server.chat(first, **fields)
        resumed = server.chat(second, **fields)
        assert server.metric("draft_tokens_total") > 0
    assert cached(fresh) == 0 and cached(resumed) > len(models.tokens)
    np.testing.assert_allclose(chances(resumed), chances(fresh), atol=2e-3)
