"""Mixtures of experts against transformers and llama.cpp, wherever the experts lie."""

import json
import re
import shutil

import gate_model
import gguf_writer
import numpy as np
import pytest
import tiny_models
from architecture_cases import make_case
from comparing import SYNTHETIC_LIMIT, exact_logits, mean_kl
from gate import TEXT, Gate, llama_cpp, llama_cpp_exactly
from serving import Server, wait_for

EXACT_LIMIT = 0.002  # rounding flips close routes
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
CASES = {
    "qwen3moe": {"model_type": "qwen3_moe", "head_dim": 32, "norm_topk_prob": True} | EXPERTS,
    "qwen35moe": {"model_type": "qwen3_5_moe_text", "shared_expert_intermediate_size": 32} | EXPERTS,
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return {name: make_case(tmp_path_factory.mktemp(name), **settings) for name, settings in CASES.items()}


@pytest.mark.parametrize("container", ["folder", "gguf"])
@pytest.mark.parametrize("name", CASES)
@pytest.mark.extra_cases("vulkan", but="qwen35moe-gguf")
def test_tiny_model_matches_transformers(ridge, cases, name, container, device):
    case = cases[name]
    assert mean_kl(case.logits, exact_logits(ridge, getattr(case, container), case.tokens, device)) <= SYNTHETIC_LIMIT


@pytest.mark.parametrize(
    "settings",
    [
        CASES["qwen3moe"] | {"norm_topk_prob": False, "mlp_only_layers": [0]},
        CASES["qwen35moe"] | {"shared_expert_intermediate_size": 72},
    ],
)
def test_unusual_settings_on_cpu(ridge, settings, tmp_path):
    case = make_case(tmp_path, **settings)
    assert mean_kl(case.logits, exact_logits(ridge, case.folder, case.tokens)) <= SYNTHETIC_LIMIT


def test_fused_tensors_in_both_containers_on_cpu(ridge, cases, tmp_path):
    from safetensors.numpy import save_file
    from safetensors.torch import load_file

    def fused(tensors, gate, up, both):
        for name in [name for name in tensors if gate in name]:
            halves = tensors.pop(name), tensors.pop(name.replace(gate, up))
            tensors[name.replace(gate, both)] = np.concatenate(halves, axis=1)
        return tensors

    case = cases["qwen35moe"]
    keys, tensors = gguf_writer.contents(case.folder)
    gguf_writer.write(tmp_path / "fused.gguf", keys, fused(tensors, "gate_exps", "up_exps", "gate_up_exps"))
    file = shutil.copytree(case.folder, tmp_path / "fused") / "model.safetensors"
    stacked = gguf_writer.with_stacked_experts(load_file(file))
    stacked = fused(stacked, "experts.gate_proj.weight", "experts.up_proj.weight", "experts.gate_up_proj")
    save_file({name.replace("experts.down_proj.weight", "experts.down_proj"): v for name, v in stacked.items()}, file)
    for model in (tmp_path / "fused.gguf", file.parent):
        assert mean_kl(case.logits, exact_logits(ridge, model, case.tokens)) <= SYNTHETIC_LIMIT


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"num_experts_per_tok": 7}, "num_experts_per_tok"), ({"moe_intermediate_size": 64}, "settings call for")],
)
def test_settings_that_contradict_the_experts_are_refused(ridge, cases, change, cause, tmp_path):
    folder = shutil.copytree(cases["qwen3moe"].folder, tmp_path / "model")
    tiny_models.edit_json(folder / "config.json", **change)
    assert cause in ridge.refusal("run", folder, "hello", "--device", "cpu")


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixture")
    model = gate_model.write(folder, loud=False, experts=True)
    tokens, expected = llama_cpp_exactly(model, TEXT, folder)
    peer = mean_kl(expected, llama_cpp(model, TEXT, folder, "-ub", "16")[1])
    return Gate(model, tokens, expected, {"exact": EXACT_LIMIT, "fast": 2 * peer})


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize("precision", ["exact", "fast"])
@pytest.mark.parametrize(
    ("device", "batch"),
    [("cpu", 1), ("cpu", 7), ("cpu", 512), slow("vulkan", 1), slow("vulkan", 7), slow("vulkan", 512)],
)
def test_the_gate(ridge, gate, device, batch, precision):
    assert (
        gate.divergence(ridge, "--device", device, "--precision", precision, "--batch", batch) <= gate.limits[precision]
    )


def limit_for_a_small_cache(ridge, *command):
    """A little above the least that the refusal of a tiny limit names. A 32nd of a limit is kept free."""
    needed = re.search(r"needs ([\d.]+) MiB", ridge.refusal(*command, "--vram", "1M"))
    return f"{(float(needed[1]) + 2.1) * 32 / 31:.2f}M"


@pytest.mark.parametrize(
    ("place", "batch", "precision"),
    [("cache", 1, "fast")]
    + [
        slow(place, batch, precision)
        for place in ("cache", "2", "4")
        for batch in (1, 33, 512)
        for precision in ("exact", "fast")
        if (place, batch, precision) != ("cache", 1, "fast")
    ],
)
def test_the_gate_with_offloaded_experts(ridge, gate, place, batch, precision, tmp_path):
    tokens, logits = tmp_path / "input.tokens", tmp_path / "logits.npy"
    tokens.write_text(" ".join(map(str, gate.tokens)))
    command = ["eval", gate.model, "--tokens", tokens, "--device", "vulkan", "--batch", batch, "--precision", precision]
    flags = ["--vram", limit_for_a_small_cache(ridge, *command)] if place == "cache" else ["--n-cpu-moe", place]
    said = ridge(*command, *flags, "--logits", logits, env={"XDG_CACHE_HOME": tmp_path}).stderr
    cached = int(re.search(r"(\d+) of 64 experts are on the GPU", said)[1])
    assert 0 < cached <= 40 if place == "cache" else cached == 64 - 16 * int(place)
    assert mean_kl(gate.expected, np.load(logits)) <= gate.limits[precision]


def test_too_little_ram_is_said_to_be_slow_and_changes_nothing(ridge, cases, tmp_path):
    command = ["run", cases["qwen3moe"].gguf, "The ridge", "--raw", "-n", 8, "--temp", 0, "--precision", "exact"]
    offloaded = ridge(
        *command, "--device", "vulkan", "--n-cpu-moe", 2, "--expert-ram", "1K", env={"XDG_CACHE_HOME": tmp_path}
    )
    assert "will be slow" in offloaded.stderr
    assert re.search(r"RAM: experts 1.0 KiB, which is [\d.]+ KiB too little", offloaded.stderr)
    assert offloaded.stdout == ridge(*command, "--device", "cpu").stdout


def test_the_profile_accounts_for_offloading(ridge, cases, tmp_path):
    command = ["profile", cases["qwen3moe"].gguf, "-p", 100, "-n", 0, "--device", "vulkan", "--n-cpu-moe", 2, "--json"]
    (found,) = json.loads(ridge(*command, env={"XDG_CACHE_HOME": tmp_path}).stdout)
    assert found["offload"]["hit_rate"] == 0
    assert found["offload"]["copied_bytes"] == 2 * 6 * 3 * 32 * 96 * 4


def test_a_prompt_cancelled_while_experts_are_copied_leaves_the_next_reply_right(cases):
    model, short = cases["qwen3moe"].gguf, {"prompt": "The ridge of a roofline", "max_tokens": 8, "temperature": 0}
    with Server(model, "--precision", "exact") as server:
        expected = server.json("/v1/completions", short)["choices"][0]["text"]
    with Server(
        model, "--precision", "exact", "--n-cpu-moe", 2, "--prefill", 130, "-c", 8192, device="vulkan"
    ) as server:
        connection = server.send("/v1/completions", {"prompt": "ridge " * 1000, "stream": True})
        wait_for(lambda: server.metric("prompt_tokens_computed_total") > 0)
        connection.close()
        wait_for(lambda: server.metric("requests_running") == 0)  # or the two prompts might share a chunk
        reply = server.json("/v1/completions", short)
        assert reply["choices"][0]["text"] == expected
        cancelled = server.metric("prompt_tokens_computed_total") - reply["usage"]["prompt_tokens"]
        assert cancelled < 6000
        assert cancelled % 130 == 0, "each chunk costs a pass over the link, so all are whole"
