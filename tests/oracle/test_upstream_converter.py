"""Every architecture as llama.cpp's own converter writes it, stacked tensors and MTP heads included, against
transformers."""

import io
import json
from dataclasses import dataclass
from pathlib import Path

import flash_next
import gemma_models
import gguf
import numpy as np
import pytest
import tiny_models
import upstream
from comparing import SYNTHETIC_LIMIT, exact_logits, mean_kl, transformers_logits
from gemma_models import GEMMA3, GEMMA4, ROPE3
from numpy_head import NumpyHead

# Past Gemma's window and Flash-Next's budget.
TOKENS = np.random.default_rng(1).integers(tiny_models.VOCABULARY, size=40).tolist()
FORMS = {"default": [], "fused": ["--fuse-qkv"]}
# A software driver runs these many times faster than the kernels for matrix units. A tensor shows that the op is there.
QUICK = {
    "attn_output": "project=vec_f32_4",
    "attn_norm": "attention=plain_16",
    "ffn_gate_inp": "experts=vec_f32",
    "ssm_a": "delta=recurrent",
}

STRETCHED = {"rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 64}
YARN = STRETCHED | {"rope_type": "yarn"}
LLAMA3 = STRETCHED | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
GEMMA_EXPERTS = {"enable_moe_block": True, "num_experts": 6, "top_k_experts": 2, "moe_intermediate_size": 32}
KEYS_AS_VALUES = {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
SHARED_KEYS = {
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "hidden_size_per_layer_input": 12,
}
ALLOWED = {60, 61, 62}
SUPPRESSED = sorted(set(range(gemma_models.TOKENIZER.get_vocab_size())) - ALLOWED)


def plain(model_type, **settings):
    return lambda folder: (tiny_models.write(folder, model_type, **settings), None)


def with_head(model_type, **settings):
    def write(folder):
        head = NumpyHead(folder, model_type, tokens=TOKENS, **settings)
        return head.model, head.logits(2)

    return write


def write_flash_next(folder):
    model = flash_next.write(folder)
    head = flash_next.Head(model)
    head.add_to(folder)
    return model, head.logits(TOKENS)


def gemma(model_type, **settings):
    def write(folder):
        import sentencepiece

        model, pieces = gemma_models.write(folder, model_type, **settings), io.BytesIO()
        tiny_models.edit_json(folder / "generation_config.json", suppress_tokens=SUPPRESSED)
        if model_type == "gemma3":  # whose vocabulary the converter takes from this file
            options = {"model_type": "bpe", "vocab_size": 266, "byte_fallback": True, "minloglevel": 2}
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(["the teeth"]), model_writer=pieces, **options
            )
            (folder / "tokenizer.model").write_bytes(pieces.getvalue())
        return model, None

    return write


# Each writes a folder, and returns its model and its MTP head's logits for the second draft.
WRITERS = {
    "llama": plain("llama", rope_parameters=LLAMA3),
    "mistral": plain("mistral", sliding_window=None),
    "qwen2": plain("qwen2", rope_parameters=YARN | {"truncate": False}),
    "qwen3": plain("qwen3", head_dim=32, rope_parameters=YARN | {"attn_factor": 0.8782488562869419}),
    "qwen3moe": plain("qwen3_moe", head_dim=32, norm_topk_prob=True, **EXPERTS),
    "qwen35": with_head("qwen3_5_text"),
    "qwen35moe": with_head("qwen3_5_moe_text", shared_expert_intermediate_size=32, **EXPERTS),
    "qwen4exp": write_flash_next,
    "gemma3": gemma("gemma3", **GEMMA3, rope_parameters=ROPE3),
    "gemma4": gemma("gemma4", **GEMMA4 | SHARED_KEYS),
    "gemma4-experts": gemma("gemma4_text", **GEMMA4, **GEMMA_EXPERTS, **KEYS_AS_VALUES),
    "gemma4-unified": gemma("gemma4_unified", **GEMMA4, **KEYS_AS_VALUES),
}
WITH_HEADS = ["qwen35", "qwen35moe", "qwen4exp"]


@dataclass
class Case:
    root: Path
    logits: np.ndarray
    drafted: np.ndarray | None

    def __getitem__(self, form):
        return self.root / ("folder" if form == "folder" else f"{form}.gguf")

    def job(self, form, *flags, kind="f32"):
        return [self["folder"], "--outfile", self[form], "--outtype", kind, *flags]


@pytest.fixture(scope="session")
def cases(tmp_path_factory):
    made = {}
    for name, write in WRITERS.items():
        root = tmp_path_factory.mktemp(name)
        model, drafted = write(root / "folder")
        if not name.startswith("gemma"):  # transformers would add Qwen's own tokens for these
            tiny_models.edit_json(root / "folder/tokenizer_config.json", unk_token="</s>", pad_token="</s>")
        made[name] = Case(root, transformers_logits(model, TOKENS), drafted)
    jobs = [case.job(form, *flags) for case in made.values() for form, flags in FORMS.items()]
    jobs += [made["qwen35moe"].job("experts", "--fuse-gate-up-exps")]
    jobs += [made["qwen2"].job(f"{form}-q8", *flags, kind="q8_0") for form, flags in FORMS.items()]
    jobs += [made["qwen4exp"].job(flag, f"--{flag}") for flag in ("no-ple", "ple-only")]
    upstream.convert([*jobs, made["qwen35"].job("head", "--mtp", "--fuse-qkv")])
    return made


def stems(path):
    return {tensor.name.split(".")[2] for tensor in gguf.GGUFReader(path).tensors if tensor.name.startswith("blk.")}


def divergence(ridge, expected, path, device, *flags):
    if device == "vulkan":
        flags += tuple(word for stem in stems(path) & QUICK.keys() for word in ("--kernel", QUICK[stem]))
    return mean_kl(expected, ridge.logits(path, TOKENS, "--precision", "exact", "--device", device, *flags))


def test_the_converter_stacks_what_these_tests_are_about(cases):
    assert {"attn_qkv_gate", "ssm_beta_alpha"} <= stems(cases["qwen35"]["default"])
    assert {"attn_qkv_gate", "hc_attn_down_inject", "hc_ffn_down_inject"} <= stems(cases["qwen4exp"]["default"])
    for name in WRITERS.keys() - {"qwen4exp"}:  # which it does not fuse
        assert "attn_qkv" in stems(cases[name]["fused"]), name
    assert "attn_q" not in stems(cases["qwen35"]["fused"]) | stems(cases["qwen2"]["fused"])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.extra_cases("vulkan", but="qwen35-fused|gemma3-default")
def test_the_model_matches_transformers(ridge, cases, name, form, device):
    assert divergence(ridge, cases[name].logits, cases[name][form], device) <= SYNTHETIC_LIMIT


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", WITH_HEADS)
@pytest.mark.extra_cases("vulkan", but="qwen4exp-default")
def test_the_head_matches_its_formulas(ridge, cases, name, form, device):
    assert divergence(ridge, cases[name].drafted, cases[name][form], device, "--draft", 2) <= SYNTHETIC_LIMIT


def test_experts_with_gate_and_up_in_one_tensor_on_cpu(ridge, cases):
    case = cases["qwen35moe"]
    assert "ffn_gate_up_exps" in stems(case["experts"])
    assert divergence(ridge, case.drafted, case["experts"], "cpu", "--draft", 2) <= SYNTHETIC_LIMIT


def test_a_head_in_a_file_of_its_own_on_cpu(ridge, cases):
    case = cases["qwen35"]
    assert (
        divergence(ridge, case.drafted, case["default"], "cpu", "--draft", 2, "--mtp", case["head"]) <= SYNTHETIC_LIMIT
    )


@pytest.mark.parametrize("name", ["mistral", "qwen2", "qwen3", "gemma4-unified"])
def test_the_folder_matches_too_on_cpu(ridge, cases, name):
    assert divergence(ridge, cases[name].logits, cases[name]["folder"], "cpu") <= SYNTHETIC_LIMIT


def test_a_quantised_stack_gives_the_same_bits_as_its_parts_on_cpu(ridge, cases):
    apart, stacked = (exact_logits(ridge, cases["qwen2"][f"{form}-q8"], TOKENS) for form in FORMS)
    np.testing.assert_array_equal(stacked, apart)


@pytest.mark.parametrize("name", ["llama", "qwen3", "qwen35", "qwen35moe"])
def test_ridge_converts_a_stacked_file_as_it_does_its_folder(ridge, cases, name, tmp_path):
    def logits(form, output):
        ridge("convert", cases[name][form], tmp_path / output, "--force")
        return exact_logits(ridge, tmp_path / output, TOKENS)

    for output in ("model-Q8_0.gguf", "model.mq4"):
        assert mean_kl(logits("folder", output), logits("fused", output)) <= SYNTHETIC_LIMIT


@pytest.mark.parametrize("form", ["folder", "default"])
def test_suppressed_tokens_are_never_drawn_on_cpu(ridge, cases, form):
    flags = ("--raw", "-n", 30, "--temp", 5, "--seed", 1, "--device", "cpu", "--json")
    assert set(json.loads(ridge("run", cases["gemma4-unified"][form], "t", *flags).stdout)["tokens"]) == ALLOWED


def test_a_table_in_a_second_file_is_refused_by_name(ridge, cases):
    assert "without --no-ple" in ridge.refusal("inspect", cases["qwen4exp"]["no-ple"], "--device", "cpu")
    assert "(PLE), not a whole model" in ridge.refusal("inspect", cases["qwen4exp"]["ple-only"], "--device", "cpu")
