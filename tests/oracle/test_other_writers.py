"""Models as Ollama, MLX and several versions of transformers save them."""

import json
import shutil

import gemma_models
import gguf
import gguf_writer
import numpy as np
import pytest
import tiny_models
from comparing import SYNTHETIC_LIMIT, TEXT, encode, exact_logits, mean_kl, transformers_logits
from gemma_models import GEMMA3, GEMMA4, ROPE3
from safetensors.numpy import load_file, save_file
from serving import Server, cached, user

TOKENS = list(range(40, 100))
OTHER_SENSES = dict.fromkeys(["v.blk.0.attn_q.weight", "mm.input_projection.weight"], np.ones((8, 8), np.float32))


@pytest.fixture
def divergence(ridge, tmp_path):
    """Of a GGUF with these keys and tensors from a model. None removes a key."""

    def measure(model, keys, tensors):
        gguf_writer.write(tmp_path / "blob", {key: value for key, value in keys.items() if value is not None}, tensors)
        return mean_kl(transformers_logits(model, TOKENS), exact_logits(ridge, tmp_path / "blob", TOKENS))

    return measure


@pytest.fixture(scope="module")
def qwen35(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen35")
    return folder, tiny_models.write(folder, "qwen3_5")


def test_ollamas_qwen35(ridge, divergence, qwen35, tmp_path):
    folder, model = qwen35
    keys, tensors = gguf_writer.contents(folder)
    own = {"attention.head_count_kv": [0, 2, 0, 2], "full_attention_interval": None, "vision.block_count": 1}
    own |= {"rope.dimension_sections": [3, 3, 2], "ssm.v_head_reordered": True, "rope.mrope_interleaved": True}
    keys |= {f"qwen35.{key}": value for key, value in own.items()}
    tensors = {name.replace("ssm_dt.bias", "ssm_dt"): values for name, values in tensors.items()}
    tensors |= OTHER_SENSES | {"mtp.fc.weight": np.ones((96, 192), np.float32)}
    assert divergence(model, keys, tensors) <= SYNTHETIC_LIMIT
    assert "MTP" not in ridge("run", tmp_path / "blob", "a", "-n", 2, "--device", "cpu").stderr

    for name in ("plain-F16.gguf", "plain.mq4", "folder.mq4"):
        ridge("convert", folder if name == "folder.mq4" else tmp_path / "blob", tmp_path / name)
    assert {t.name for t in gguf.GGUFReader(tmp_path / "plain-F16.gguf").tensors} == {*gguf_writer.contents(folder)[1]}
    assert (
        mean_kl(*(exact_logits(ridge, tmp_path / f"{n}.mq4", TOKENS) for n in ("folder", "plain"))) <= SYNTHETIC_LIMIT
    )


def test_value_heads_that_were_not_reordered(ridge, divergence, qwen35, monkeypatch, tmp_path):
    folder, model = qwen35
    monkeypatch.setattr(gguf_writer, "swap_groups", lambda values, outer, inner: values)
    keys, tensors = gguf_writer.contents(folder)
    assert divergence(model, keys, tensors) > 100 * SYNTHETIC_LIMIT
    assert divergence(model, keys | {"qwen35.ssm.v_head_reordered": False}, tensors) <= SYNTHETIC_LIMIT
    for source, name in ((folder, "folder.mq4"), (tmp_path / "blob", "blob.mq4")):
        ridge("convert", source, tmp_path / name)
    assert mean_kl(*(exact_logits(ridge, tmp_path / f"{n}.mq4", TOKENS) for n in ("folder", "blob"))) <= SYNTHETIC_LIMIT


def test_ollamas_gemma3_leaves_its_rope_unstated(divergence, tmp_path):
    model = gemma_models.write(tmp_path / "model", "gemma3_text", **GEMMA3, rope_parameters=ROPE3)
    keys, tensors = gemma_models.gguf_contents(model)
    unscaled = {key: value for key, value in keys.items() if "rope.scaling" not in key}
    unscaled["gemma3.context_length"] = 131072
    assert divergence(model, unscaled, tensors) > 10 * SYNTHETIC_LIMIT  # another writer's file means what it says
    assert divergence(model, unscaled, tensors | OTHER_SENSES) <= SYNTHETIC_LIMIT
    silent = {key: value for key, value in unscaled.items() if "rope." not in key}
    assert divergence(model, silent, tensors) <= SYNTHETIC_LIMIT


def test_ollamas_small_gemma3_has_its_own_names_for_the_bases(divergence, tmp_path):
    rope = {
        f"{kind}_attention": {"rope_type": "default", "rope_theta": base}
        for kind, base in (("full", 3e3), ("sliding", 50.0))
    }
    model = gemma_models.write(tmp_path / "model", "gemma3_text", **GEMMA3, rope_parameters=rope)
    keys, tensors = gemma_models.gguf_contents(model)
    keys["gemma3.rope.global.freq_base"] = keys.pop("gemma3.rope.freq_base")
    keys["gemma3.rope.local.freq_base"] = keys.pop("gemma3.rope.freq_base_swa")
    assert divergence(model, keys, tensors) <= SYNTHETIC_LIMIT


def test_ollamas_gemma4_and_headers_that_disagree_with_it(ridge, divergence, tmp_path):
    experts = {"enable_moe_block": True, "num_experts": 4, "top_k_experts": 4, "moe_intermediate_size": 32}
    model = gemma_models.write(tmp_path / "model", "gemma4_text", **GEMMA4, **experts)
    keys, stored = gemma_models.gguf_contents(model)
    tensors = OTHER_SENSES | dict.fromkeys(
        ["a.blk.0.ln1.weight", "model.vision_tower.std_bias"], np.ones(8, np.float32)
    )
    for name, values in stored.items():
        if "gate_up_exps" in name:
            halves = zip(("gate", "up"), np.split(values, 2, axis=1), strict=True)
            tensors |= {name.replace("gate_up", part): half for part, half in halves}
        else:
            tensors[name.replace("ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale")] = values
    assert divergence(model, keys, tensors) <= SYNTHETIC_LIMIT

    def refusal(changes=(), without=""):
        changed = {key: value for key, value in (keys | dict(changes)).items() if value is not None}
        gguf_writer.write(tmp_path / "bad", changed, {name: x for name, x in tensors.items() if name != without})
        return ridge.refusal("inspect", tmp_path / "bad", "--device", "cpu")

    assert "layer 0 has heads of 32" in refusal({"gemma4.attention.sliding_window_pattern": [False, False]})
    assert "lacks the setting gemma4.attention.sliding_window;" in refusal({"gemma4.attention.sliding_window": None})
    assert "per_layer_token_embd" in refusal({"gemma4.embedding_length_per_layer_input": 12})
    assert "gemma4.attn_logit_softcapping" in refusal({"gemma4.attn_logit_softcapping": 50.0})
    for name in ("rope_freqs.weight", "blk.0.attn_v.weight"):
        assert f"lacks the tensor {name}" in refusal(without=name)


def resaved(folder, tmp_path, change):
    copy = shutil.copytree(folder, tmp_path / "resaved")
    tensors = dict(change(*item) for item in load_file(copy / "model.safetensors").items())
    save_file(tensors, copy / "model.safetensors")
    return copy


def test_a_vision_tower_within_the_language_model(ridge, qwen35, tmp_path):
    folder, model = qwen35
    copy = resaved(folder, tmp_path, lambda name, x: (name.replace("model.visual", "model.language_model.visual"), x))
    assert any("language_model.visual" in name for name in load_file(copy / "model.safetensors"))
    assert mean_kl(transformers_logits(model, TOKENS), exact_logits(ridge, copy, TOKENS)) <= SYNTHETIC_LIMIT
    ridge("convert", copy, tmp_path / "model-F16.gguf")
    assert len(gguf.GGUFReader(tmp_path / "model-F16.gguf").tensors) == len(gguf_writer.contents(folder)[1])


def test_folders_whose_weights_were_changed_are_refused(ridge, qwen35, tmp_path):
    copy = resaved(qwen35[0], tmp_path, lambda name, x: (name, x.swapaxes(1, 2).copy() if "conv1d" in name else x))
    assert "saved by MLX" in ridge.refusal("inspect", copy, "--device", "cpu")
    folded = shutil.copytree(qwen35[0], tmp_path / "folded")
    (folded / "hadamard_packing.json").write_text(json.dumps({"kind": "hadamard-weight-fold"}))
    assert "Hadamard matrix (hadamard_packing.json)" in ridge.refusal("inspect", folded, "--device", "cpu")


@pytest.fixture(scope="module")
def mistral(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mistral")
    return folder, tiny_models.write(folder, "mistral", sliding_window=21, max_position_embeddings=512)


def test_mistrals_window(ridge, mistral, device):
    folder, model = mistral
    tokens = encode(folder, 2 * TEXT)
    quick = ("--kernel", "project=vec_f32_4", "--kernel", "attention=plain_16") if device == "vulkan" else ()
    found = ridge.logits(folder, tokens, "--precision", "exact", "--device", device, *quick)
    assert mean_kl(transformers_logits(model, tokens), found) <= SYNTHETIC_LIMIT


def test_a_model_of_only_windows_is_served_and_not_written_without_them(ridge, mistral, tmp_path):
    with Server(mistral[0], "--precision", "exact") as server:
        first, again = (server.chat([user(2 * TEXT)], max_tokens=8, temperature=0) for _ in range(2))
    assert again["choices"] == first["choices"] and cached(again) > 0
    assert "within a window" in ridge.refusal("convert", mistral[0], tmp_path / "model-F16.gguf")
