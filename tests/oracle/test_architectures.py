"""Every architecture, from both containers, against transformers and llama.cpp."""

import json
import shutil
import subprocess

import gguf
import pytest
import tiny_models
from architecture_cases import CASES, make_case
from comparing import (
    LLAMA_RESULTS,
    REAL_LIMIT,
    SYNTHETIC_LIMIT,
    TEXT,
    encode,
    exact_logits,
    mean_kl,
    transformers_logits,
)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return {name: make_case(tmp_path_factory.mktemp(name), **settings) for name, settings in CASES.items()}


@pytest.mark.parametrize("container", ["folder", "gguf"])
@pytest.mark.parametrize("name", CASES)
@pytest.mark.extra_cases("vulkan", but="(llama3-tied-sharded|qwen35)-gguf|qwen2-folder")
def test_tiny_model_matches_transformers(ridge, cases, name, container, device):
    case = cases[name]
    assert mean_kl(case.logits, exact_logits(ridge, getattr(case, container), case.tokens, device)) <= SYNTHETIC_LIMIT


@pytest.mark.parametrize("name", CASES)
def test_tiny_gguf_matches_llama_cpp_on_cpu(ridge, cases, name, tmp_path):
    case, results = cases[name], tmp_path / "results.gguf"
    exact = ["-ctk", "f32", "-ctv", "f32", "-fa", "off"]
    subprocess.run([*LLAMA_RESULTS, "-m", case.gguf, "-p", TEXT, "-c", "256", *exact, "-o", results], check=True)
    found = {tensor.name: tensor.data for tensor in gguf.GGUFReader(results).tensors}
    assert found["tokens"].tolist() == case.tokens
    expected = found["logits"].reshape(len(case.tokens), -1)
    assert mean_kl(expected, exact_logits(ridge, case.gguf, case.tokens)) <= SYNTHETIC_LIMIT


def test_delta_heads_of_unequal_sizes(ridge, tmp_path, device):
    sizes = {"linear_key_head_dim": 24, "linear_value_head_dim": 40, "linear_conv_kernel_dim": 3}
    layers = ["full_attention", "linear_attention", "linear_attention", "linear_attention"]
    model = tiny_models.write(tmp_path, "qwen3_5_text", layer_types=layers, **sizes)
    tokens = encode(tmp_path, TEXT)
    assert mean_kl(transformers_logits(model, tokens), exact_logits(ridge, tmp_path, tokens, device)) <= SYNTHETIC_LIMIT


@pytest.mark.parametrize(("name", "kind_key"), [("llama3-tied-sharded", "rope_type"), ("qwen3-yarn", "type")])
def test_rope_settings_as_transformers_4_wrote_them_on_cpu(ridge, cases, name, kind_key, tmp_path):
    case = cases[name]
    config = shutil.copytree(case.folder, tmp_path / "old") / "config.json"
    scaling = json.loads(config.read_text())["rope_parameters"]
    scaling[kind_key] = scaling.pop("rope_type")
    tiny_models.edit_json(config, rope_parameters=None, rope_theta=scaling.pop("rope_theta"), rope_scaling=scaling)
    assert mean_kl(case.logits, exact_logits(ridge, config.parent, case.tokens)) <= SYNTHETIC_LIMIT

    tiny_models.edit_json(config, rope_scaling=None)  # shows that the comparison feels the scaling
    assert mean_kl(case.logits, exact_logits(ridge, config.parent, case.tokens)) > 100 * SYNTHETIC_LIMIT


@pytest.mark.parametrize("name", ["llama", "qwen2", "qwen3", "qwen35"])
def test_the_limit_catches_a_wrong_rope_base_on_cpu(ridge, cases, name, tmp_path):
    case = cases[name]
    config = shutil.copytree(case.folder, tmp_path / "wrong") / "config.json"
    rope = json.loads(config.read_text())["rope_parameters"]
    tiny_models.edit_json(config, rope_parameters=rope | {"rope_theta": 2 * rope["rope_theta"]})
    assert mean_kl(case.logits, exact_logits(ridge, config.parent, case.tokens)) > 10 * SYNTHETIC_LIMIT


@pytest.fixture(scope="module")
def smol_expected(smol_folder):
    import torch
    import transformers

    reply = "Each weight is read once a step, so:\n\n    speed = min(flops, bandwidth * intensity)  # 屋顶"
    tokens = encode(smol_folder, f"<|im_start|>user\n{TEXT} Why?<|im_end|>\n<|im_start|>assistant\n{reply}")
    model = transformers.AutoModelForCausalLM.from_pretrained(smol_folder, dtype=torch.float32)
    return tokens, transformers_logits(model, tokens)


@pytest.mark.parametrize("form", ["smol_folder", "smol_f16"])
@pytest.mark.extra_cases("vulkan")
def test_real_model_matches_transformers(ridge, request, smol_expected, form, device):
    tokens, expected = smol_expected
    assert mean_kl(expected, exact_logits(ridge, request.getfixturevalue(form), tokens, device)) <= REAL_LIMIT
