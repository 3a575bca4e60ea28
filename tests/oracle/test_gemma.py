"""Gemma 3 and 4 against transformers, tokenizers and llama.cpp."""

import json
import shutil
import subprocess

import gemma_models
import gguf
import gguf_writer
import numpy as np
import pytest
import tiny_models
import tokenizing
from api_cases import CODE, EDIT, THOUGHT, TOOLS
from architecture_cases import Case
from comparing import LLAMA_RESULTS, SYNTHETIC_LIMIT, TEXT, mean_kl, transformers_logits
from gemma_models import GEMMA3, GEMMA4, ROPE3
from serving import Server, cached, user, with_published, write_reciter
from tokenizers import Tokenizer, models, normalizers, trainers

# A window of 21 has a ring of 128 tokens, which this text goes round more than twice.
LONG_TEXT = TEXT * 3 + " 天"
CASES = {
    "gemma3-text": {"model_type": "gemma3_text", **GEMMA3},
    "gemma3-vision-scaled": {"model_type": "gemma3", **GEMMA3, "rope_parameters": ROPE3},
    "gemma4-experts": {
        "model_type": "gemma4_text",
        **GEMMA4,
        "attention_k_eq_v": True,
        "num_global_key_value_heads": 1,
        "enable_moe_block": True,
        "num_experts": 6,
        "top_k_experts": 2,
        "moe_intermediate_size": 32,
        "seed": 45,
    },
    "gemma4-vision-shared": {
        "model_type": "gemma4",
        **GEMMA4,
        "num_hidden_layers": 7,
        "layer_types": ["sliding_attention", "sliding_attention", "sliding_attention", "full_attention"]
        + ["sliding_attention", "sliding_attention", "full_attention"],
        "num_kv_shared_layers": 3,
        "use_double_wide_mlp": True,
        "hidden_size_per_layer_input": 12,
    },
    "gemma4-heads-of-512": {"model_type": "gemma4_text", **GEMMA4, "head_dim": 256, "global_head_dim": 512},
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    made, tokens = {}, gemma_models.TOKENIZER.encode(LONG_TEXT).ids
    for name, settings in CASES.items():
        root = tmp_path_factory.mktemp(name)
        model = gemma_models.write(root / "model", **settings)
        # At a tie, rounding the cache to f16 picks the expert, and either choice is right.
        assert gemma_models.closest_route(model, tokens) > 0.004, "take another seed"
        gguf_writer.write(root / "model.gguf", *gemma_models.gguf_contents(model))
        made[name] = Case(root / "model", root / "model.gguf", tokens, transformers_logits(model, tokens))
    return made


def divergence(ridge, case, model, *flags):
    return mean_kl(case.logits, ridge.logits(model, case.tokens, "--precision", "exact", *flags))


@pytest.mark.parametrize("container", ["folder", "gguf"])
@pytest.mark.parametrize("name", CASES)
def test_matches_transformers_on_cpu(ridge, cases, name, container):
    for batch in (1, 50, 150, 512):
        flags = ("--device", "cpu", "--batch", batch)
        assert divergence(ridge, cases[name], getattr(cases[name], container), *flags) <= SYNTHETIC_LIMIT


def on_vulkan():
    quick = [("gemma4-experts", "gguf", 150), ("gemma4-vision-shared", "folder", 1)]
    every = [(name, container, batch) for name in CASES for container in ("folder", "gguf") for batch in (1, 150)]
    return [pytest.param(*case, marks=[] if case in quick else pytest.mark.slow) for case in every]


@pytest.mark.parametrize(("name", "container", "batch"), on_vulkan())
def test_matches_transformers_on_vulkan(ridge, cases, name, container, batch):
    flags = ("--device", "vulkan", "--batch", batch)
    assert divergence(ridge, cases[name], getattr(cases[name], container), *flags) <= SYNTHETIC_LIMIT


@pytest.mark.slow
@pytest.mark.parametrize("layers", [0, 2, 5, 6])
def test_layers_may_be_split_between_devices(ridge, cases, layers):
    case = cases["gemma4-vision-shared"]
    assert divergence(ridge, case, case.gguf, "--device", "vulkan", "--gpu-layers", layers) <= SYNTHETIC_LIMIT


def llama_cpp_logits(model, folder):
    exact = ["-ctk", "f32", "-ctv", "f32", "-fa", "off"]
    command = [*LLAMA_RESULTS, "-m", model, "-p", LONG_TEXT, "-c", "512", *exact, "-o", folder / "out.gguf"]
    subprocess.run(command, check=True)
    found = {tensor.name: tensor.data for tensor in gguf.GGUFReader(folder / "out.gguf").tensors}
    return Case(folder, model, found["tokens"].tolist(), found["logits"].reshape(len(found["tokens"]), -1))


@pytest.mark.parametrize("name", CASES)
def test_gguf_matches_llama_cpp(ridge, cases, name, tmp_path):
    expected = llama_cpp_logits(cases[name].gguf, tmp_path)
    assert divergence(ridge, expected, expected.gguf, "--device", "cpu") <= SYNTHETIC_LIMIT


def test_the_27b_scales_its_scores_by_its_width(ridge, cases, tmp_path):
    settings = GEMMA3 | {"num_hidden_layers": 62, "hidden_size": 48, "head_dim": 16, "query_pre_attn_scalar": 48 // 6}
    model = gemma_models.write(tmp_path / "model", "gemma3_text", **settings)
    gguf_writer.write(tmp_path / "model.gguf", *gemma_models.gguf_contents(model))
    tokens = cases["gemma3-text"].tokens[:40]
    case = Case(tmp_path / "model", tmp_path / "model.gguf", tokens, transformers_logits(model, tokens))
    assert max(divergence(ridge, case, form, "--device", "cpu") for form in (case.folder, case.gguf)) <= SYNTHETIC_LIMIT


def edited(case, tmp_path, **changes):
    folder = shutil.copytree(case.folder, tmp_path / "edited", dirs_exist_ok=True)
    config = json.loads((folder / "config.json").read_text())
    if "text_config" in config:
        changes = {"text_config": {k: v for k, v in (config["text_config"] | changes).items() if v is not None}}
    tiny_models.edit_json(folder / "config.json", **changes)
    return folder


def test_settings_as_they_were_published(ridge, cases, tmp_path):
    case = cases["gemma3-vision-scaled"]
    old = {"rope_parameters": None, "layer_types": None, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}
    assert divergence(ridge, case, edited(case, tmp_path, **old), "--device", "cpu") <= SYNTHETIC_LIMIT


@pytest.mark.parametrize("change", [{"sliding_window": 22}, {"final_logit_softcapping": 2.2}])
def test_the_limit_catches_a_wrong_setting(ridge, cases, change, tmp_path):
    case = cases["gemma4-experts"]
    assert divergence(ridge, case, edited(case, tmp_path, **change), "--device", "cpu") > 10 * SYNTHETIC_LIMIT


def test_what_would_be_computed_wrongly_is_refused(ridge, cases, tmp_path):
    for name, change, cause in [
        ("gemma3-text", {"use_bidirectional_attention": True}, "causal attention"),
        ("gemma3-text", {"attn_logit_softcapping": 50.0}, "attn_logit_softcapping"),
        ("gemma3-text", {"hidden_activation": "relu"}, "relu"),
        ("gemma3-text", {"sliding_window": 0}, "sliding_window"),
        ("gemma3-text", {"num_attention_heads": 3}, "heads of keys"),
        ("gemma4-experts", {"num_kv_shared_layers": 1}, "shares the keys"),
        ("gemma4-experts", {"rope_parameters": None}, "rope_theta"),
        ("gemma4-experts", {"enable_moe_block": False}, "leave out"),
    ]:
        assert cause in ridge.refusal("bench", edited(cases[name], tmp_path, **change), "--device", "cpu")
    assert "gemma3" in ridge.refusal("convert", cases["gemma3-text"].folder, tmp_path / "new.gguf", "--type", "F16")


@pytest.fixture(scope="module")
def pieces():
    """Merges cross spaces and lines, and rare characters have no token."""
    learner = Tokenizer(models.BPE())
    learner.normalizer = normalizers.Replace(" ", "▁")
    # llama.cpp would take a token <|im_end|> for a control token.
    texts = [text.replace("<|", "") for name, text in tokenizing.TEXTS.items() if name != "every character"]
    samples = [text[i : i + 40].replace("\0", "") for text in texts for i in range(0, min(len(text), 5000), 40)]
    learner.train_from_iterator(samples, trainers.BpeTrainer(vocab_size=2500, limit_alphabet=130, show_progress=False))
    learnt = json.loads(learner.to_str())["model"]
    tokenizer = gemma_models.tokenizer_of(
        sorted(learnt["vocab"], key=learnt["vocab"].get), [*map(tuple, learnt["merges"])]
    )
    tokenizer.add_tokens(["<think>", "▁▁▁▁▁"])
    return tokenizer


def test_token_ids_match_tokenizers(ridge, pieces, tmp_path):
    tokenizing.check(ridge, pieces, tokenizing.write_folder(tmp_path, json.loads(pieces.to_str())))


@pytest.mark.parametrize("kind", ["llama", "gemma4"])
def test_token_ids_match_llama_cpp(ridge, pieces, kind, tmp_path):
    keys = {"general.architecture": "gemma3"} | gemma_models.tokenizer_keys(pieces, kind)
    model, text = tmp_path / "vocabulary.gguf", tmp_path / "text"
    gguf_writer.write(model, keys, {"unused": np.zeros(8, np.float32)})
    text.write_bytes('<start_of_turn> a▁▁b <|"|>'.join(tokenizing.TEXTS.values()).encode())
    command = ["llama-tokenize", "-m", model, "-f", text, "--ids", "--no-escape", "--log-disable"]
    expected = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    np.testing.assert_array_equal(np.array(ridge("tokenize", model, "--text", text).stdout.split(), int), expected)


@pytest.fixture(
    params=with_published(["channels", "inner_results"], "google-gemma-4-31B-it"), ids=lambda path: path.stem
)
def template(request):
    return request.param


def test_windows_are_reused_and_rolled_back(cases, template):
    model, flags = cases["gemma4-vision-shared"].gguf, ("--template", template, "--precision", "exact")
    fields = {"temperature": 0, "max_tokens": 40, "logprobs": True}

    def chances(reply):
        return [token["logprob"] for token in reply["choices"][0]["logprobs"]["content"]]

    first = [user(LONG_TEXT), {"role": "assistant", "content": "Yes."}, user(TEXT)]
    second = [*first[:2], user("Or " + TEXT)]
    with Server(model, *flags) as server:
        fresh = server.chat(second, **fields)
    with Server(model, *flags, "--spec", 4) as server:
        server.chat(first, **fields)
        resumed = server.chat(second, **fields)
        assert server.metric("draft_tokens_total") > 0
    assert cached(fresh) == 0 and cached(resumed) > len(LONG_TEXT) * 0.9
    np.testing.assert_allclose(chances(resumed), chances(fresh), atol=2e-3)


def test_a_required_call_is_made_of_the_models_own_tags(cases, template):
    schema = {"type": "object", "properties": {"path": {"type": "string", "maxLength": 5}}, "required": ["path"]}
    tools = [{"type": "function", "function": {"name": "look", "parameters": schema | {"additionalProperties": False}}}]
    fields = {"tools": tools, "tool_choice": "required", "parallel_tool_calls": False, "reasoning_effort": "none"}
    with Server(cases["gemma4-experts"].folder, "--template", template) as server:
        reply = server.chat([user("Go.")], seed=1, max_tokens=200, **fields)["choices"][0]
    (call,) = reply["message"]["tool_calls"]
    assert reply["finish_reason"] == "tool_calls" and [*json.loads(call["function"]["arguments"])] == ["path"]


def test_thoughts_and_calls_are_told_from_the_answer(template, tmp_path):
    call = f'<|tool_call>call:edit{{code:<|"|>{CODE}<|"|>,count:7,id:<|"|>007<|"|>,lines:[1,2],mode:null}}<tool_call|>'
    script = f"<|channel>thought\n{THOUGHT}\n<channel|>On it.{call}"
    with Server(write_reciter(tmp_path / "model.gguf", {"[go]": script}, template.read_text())) as server:
        message = server.chat([user("[go]")], tools=TOOLS, reasoning_effort="high")["choices"][0]["message"]
    assert (message["reasoning_content"], message["content"]) == (THOUGHT, "On it.")
    assert [json.loads(call["function"]["arguments"]) for call in message["tool_calls"]] == [EDIT]
