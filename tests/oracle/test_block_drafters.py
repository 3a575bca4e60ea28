"""Block drafters against their authors' code, from folders and as llama.cpp's converter writes them."""

import json
import shutil
import subprocess

import agent_models
import flash_next
import gemma_models
import numpy as np
import pytest
import tiny_models
import upstream
from authors_drafters import Drafter, GemmaDrafter, MuseAssistant
from block_drafters import write_drafter
from comparing import SYNTHETIC_LIMIT, mean_kl
from hybrid_model import TOKENS, write_hybrid
from program import ROOT

ROUNDS = ROOT / "build" / "block_rounds"
TEXT = np.random.default_rng(3).integers(256, size=180).tolist()
WRONG = [7] * 8

EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
TARGETS = {
    "qwen35": lambda folder: tiny_models.write(folder, "qwen3_5_text"),
    "qwen3moe": lambda folder: tiny_models.write(folder, "qwen3_moe", head_dim=32, **EXPERTS),
    "qwen4exp": flash_next.write,
    "gemma3": lambda folder: gemma_models.write(folder, "gemma3_text", **gemma_models.GEMMA3),
    "gemma4": lambda folder: gemma_models.write(folder, "gemma4_text", **gemma_models.GEMMA4),
    "muse": agent_models.write_muse,
}

MIXED = {"use_sliding_window": True, "sliding_window": 30, "layer_types": ["sliding_attention", "full_attention"]}
WINDOWED = MIXED | {"layer_types": ["sliding_attention"] * 2, "is_causal": False}
SECOND = {"conv_kernel_size": 2, "conv_group_size": 16, "selector_rank": 8, "selector_top_k": 16}
SCALED = {"input_embedding_scale": 3.0, "output_multiplier": 2.0, "final_logit_softcapping": 4.0}
MARKOV = {"markov_rank": 8, "enable_confidence_head": True, "confidence_head_with_markov": True}
FEWER = {"columns": [*range(3, 250, 2), 2]}

# The model, the kind of drafter, its own settings, and its decoder's.
CASES = {
    "dflash": ("qwen35", "DFlash", {"target_layer_ids": [0, 1, 2]}, MIXED),
    "dflash2": ("qwen35", "DFlash2", {"target_layer_ids": [0, 3]} | SECOND | SCALED, WINDOWED),
    "dspark": ("qwen35", "DSpark", {"target_layer_ids": [2, 1]} | MARKOV, {}),
    "dspark-d2t": ("qwen3moe", "DSpark", {"target_layer_ids": [0]} | MARKOV, FEWER | {"sample_from_anchor": False}),
    "paged": ("qwen3moe", "DFlash2", {"target_layer_ids": [0, 1]} | SECOND, WINDOWED),
    "streams": ("qwen4exp", "DFlash", {"target_layer_ids": [0, 1, 3]}, {}),
    "gemma3": ("gemma3", "DFlash", {"target_layer_ids": [0, 1]}, MIXED | {"is_causal": True}),
    "gemma4": ("gemma4", "DSpark", {"target_layer_ids": [0, 1]} | MARKOV, {}),
    "assistant": ("muse", "DFlash", {"target_layer_ids": [0, 2]}, {"sliding_window": 150}),
}
CONVERTED = ["dflash", "dflash2", "dspark", "dspark-d2t", "assistant"]
WRITERS = {"gemma4": GemmaDrafter, "assistant": MuseAssistant}


class Cases:
    """Writes each model and drafter when it is first wanted."""

    def __init__(self, root):
        self.root, self.targets, self.blocks = root, {}, {}

    def expected(self, name):
        target, kind, own, settings = CASES[name]
        if target not in self.targets:
            self.targets[target] = TARGETS[target](self.root / f"{target}-model")
        if name not in self.blocks:
            model = self.targets[target]
            width = {"hidden_size": model.config.get_text_config().hidden_size}
            drafter = WRITERS.get(name, Drafter)(self.root / name, model, kind, own, **settings | width)
            self.blocks[name] = [drafter.block(TEXT[:at], TEXT[at], count) for at, count in BLOCKS]
        return self.blocks[name]

    def convert(self):
        """The converter fails on a Qwen3-MoE's folder, so all drafters take the same tokenizer from the other model."""
        for name in CONVERTED:
            self.expected(name)
        model = self.root / "qwen35-model"
        # Without these, transformers adds Qwen's tokens.
        tiny_models.edit_json(model / "tokenizer_config.json", unk_token="</s>", pad_token="</s>")
        upstream.convert(
            [drafter, "--target-model-dir", model, "--outtype", "f32", "--outfile", f"{drafter}.gguf"]
            for drafter in (self.root / name for name in CONVERTED)
        )

    def paths(self, name, form):
        if form == "gguf" and not (self.root / f"{name}.gguf").exists():
            self.convert()
        return self.root / f"{CASES[name][0]}-model", self.root / (f"{name}.gguf" if form == "gguf" else name)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return Cases(tmp_path_factory.mktemp("drafters"))


# The position and the length of the first block, of two after rejections, and of one after a cache hit.
BLOCKS = [(125, 7), (128, 7), (129, 3), (131, 7)]
SCRIPT = [
    ("read", *TEXT[:120]),
    ("read", *TEXT[120:125]),
    ("draft", 7, TEXT[125]),
    ("verify", 3, *TEXT[125:128], *WRONG[3:]),
    ("draft", 7, TEXT[128]),
    ("verify", 1, TEXT[128], *WRONG[1:]),
    ("draft", 3, TEXT[129]),
    ("resume", *TEXT[:131]),
    ("read", *TEXT[129:131]),
    ("draft", 7, TEXT[131]),
]


def run_rounds(*arguments, script=()):
    given = "".join(" ".join(map(str, line)) + "\n" for line in script)
    return subprocess.run([ROUNDS, *arguments], input=given, capture_output=True, text=True, timeout=600)


def check(cases, name, form, *place, script=SCRIPT):
    expected = cases.expected(name)
    done = run_rounds(*cases.paths(name, form), *place, script=script)
    assert done.returncode == 0, done.stderr
    lines = (np.array(line.split(), float) for line in done.stdout.splitlines())
    columns = CASES[name][3].get("columns")
    for block in expected:
        if block is expected[-1]:
            assert next(lines) == 129
        tokens, confidences = next(lines), next(lines)
        logits = np.stack([next(lines) for _ in block.tokens])
        wanted = block.logits[:, np.argsort(columns)] if columns else block.logits
        assert mean_kl(wanted, logits) < SYNTHETIC_LIMIT, "the logits differ"
        assert tokens.tolist() == block.tokens
        assert block.confidences is None or np.allclose(confidences, block.confidences, atol=0.003)
    if CASES[name][1] == "DFlash2":
        assert expected[0].tokens != expected[0].logits.argmax(1).tolist(), "the selector has changed nothing"


@pytest.mark.parametrize("name", CASES)
def test_a_folder_matches_the_authors_code(cases, name):
    check(cases, name, "folder", "cpu")


@pytest.mark.parametrize("name", ["dflash", "dflash2", "dspark"])
def test_one_wrong_token_in_the_cache_would_be_noticed(cases, name):
    script = [*SCRIPT[:3], ("verify", 3, *TEXT[125:127], *WRONG[2:]), *SCRIPT[4:7]]
    with pytest.raises(AssertionError, match="the logits differ"):
        check(cases, name, "folder", "cpu", script=script)


@pytest.mark.extra
@pytest.mark.parametrize("name", CONVERTED)
def test_the_converters_file_matches_the_authors_code(cases, name):
    check(cases, name, "gguf", "reference")


@pytest.mark.parametrize(
    "case",
    [
        "dflash2",
        *(pytest.param(case, marks=pytest.mark.extra) for case in ("dflash", "dspark split", "dspark-d2t offload")),
        *(pytest.param(case, marks=pytest.mark.slow) for case in ("paged", "streams")),
        *(pytest.param(f"{name} defaults", marks=pytest.mark.slow) for name in ("dflash", "dflash2", "dspark")),
    ],
)
def test_vulkan_matches_the_authors_code(cases, case):
    name, *place = case.split()
    check(cases, name, "folder", "vulkan", *place)


def test_a_folder_of_the_speculators_library_is_the_same_drafter(cases, tmp_path):
    cases.expected("dspark-d2t")
    model, drafter = cases.paths("dspark-d2t", "folder")
    config = json.loads((drafter / "config.json").read_text())
    own = config.pop("dflash_config")
    nested = {
        "architectures": ["DSparkSpeculator"],
        "aux_hidden_state_layer_ids": [layer + 1 for layer in own["target_layer_ids"]],
        "mask_token_id": own["mask_token_id"],
        "block_size": config.pop("block_size"),
        "sample_from_anchor": config.pop("sample_from_anchor"),
        "transformer_layer_config": config,
    }
    copy = shutil.copytree(drafter, tmp_path / "nested")
    (copy / "config.json").write_text(json.dumps(nested))
    first, second = (run_rounds(model, each, "cpu", script=SCRIPT[:3]).stdout for each in (drafter, copy))
    assert first == second != ""


def test_profile_times_a_block_and_the_feeding_of_its_drafter(ridge, tmp_path):
    model, drafter = write_hybrid(tmp_path / "model.gguf"), write_drafter(tmp_path / "chain.gguf", "dspark")
    flags = ("--drafter", drafter, "-p", 4, "-n", 2, "-d", 65, "-r", 1, "--device", "cpu")
    profiles = json.loads(ridge("profile", model, *flags, "--json").stdout)
    assert [(each["width"], each["block"]) for each in profiles] == [(4, False), (1, False), (8, True)]
    counts = [{row["op"]: row["count"] for row in each["kernels"]} for each in profiles]
    assert [(each.get("tap"), each.get("link")) for each in counts] == [(2, None), (2, None), (None, 8)]
    assert "a block of 8 at depth 65" in ridge("profile", model, *flags).stdout
    assert "drop --prefill" in ridge("profile", model, *flags, "--prefill", 4, status=2).stderr


ROW = np.ones((1, 64), np.float32)
REFUSALS = {
    "its model's width is 32": {"width": 32},
    "its model's depth is at least 3": {"taps": (1, 3)},
    "its vocabulary's size is 321": {"keys": {"tokenizer.ggml.tokens": TOKENS[1:]}},
    'its token 0 is "<|im_end|>"': {"keys": {"tokenizer.ggml.tokens": TOKENS[::-1]}},
    "its vocabulary's size is above 5000": {"keys": {"tokenizer.ggml.mask_token_id": 5000}},
    "mask_token_id": {"keys": {"tokenizer.ggml.mask_token_id": None}},
    "dflash.target_layers": {"keys": {"dflash.target_layers": None}},
    "dflash.block_size = 1": {"keys": {"dflash.block_size": 1}},
    "dflash.attention.value_scale": {"keys": {"dflash.attention.value_scale": 0.5}},
    "sliding_window_pattern": {"keys": {"dflash.attention.sliding_window_pattern": [True, False]}},
    "blk.0.attn_sinks.weight": {"tensors": {"blk.0.attn_sinks.weight": ROW[0, :2]}},
    "joint_proj.weight": {"kind": "dspark", "tensors": {"joint_proj.weight": ROW}},
    "markov_w1.weight is 300 x 8": {"kind": "dspark", "vocabulary": 300},
    "selector_hidden.weight": {"kind": "dflash2", "keys": {"dflash.selector_rank": None}},
    "conv_group_size": {"kind": "dflash2", "keys": {"dflash.conv_group_size": 24}},
    "d2t": {"tensors": {"d2t": np.array([len(TOKENS)], np.int64), "output.weight": ROW}},
    "is not a DFlash": {"keys": {"general.architecture": "eagle3"}},
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_drafter_that_does_not_belong_or_would_be_computed_wrongly_is_refused_by_name(tmp_path, cause):
    drafter = write_drafter(tmp_path / "odd.gguf", **REFUSALS[cause])
    done = run_rounds(write_hybrid(tmp_path / "model.gguf"), drafter, "cpu")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and cause in line and "odd.gguf" in line and "; " in line
