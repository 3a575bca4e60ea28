"""A model's layers on one GPU that is named several times."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import agent_models
import flash_next
import gemma_models
import gpt_oss_models
import numpy as np
import pytest
import seeing
import tiny_models
import vector_models
from block_drafters import write_drafter
from comparing import SYNTHETIC_LIMIT, TEXT, encode, mean_kl, transformers_logits
from drafting import EXACT, QUICK, answer, reply, write_with_head
from gate import synthetic_gate
from many_models import Shelf
from saved_state import Conversation, write_hybrid
from serving import Server, cached, user

ONE, TWO, THREE = (",".join(["vulkan:0"] * count) for count in (1, 2, 3))
UNEVEN = {TWO: ("--vram", "300M,500M"), THREE: ("--vram", "500M,200M,300M")}
UNTUNED = ("--no-tune", "--submit-ms", 10000)
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 4, "moe_intermediate_size": 32}  # so no route is near a tie
DEEP = {"num_hidden_layers": 4}
WINDOWS = {"num_hidden_layers": 8, "layer_types": ["sliding_attention", "full_attention"] * 4}
SHARED = {"shared_expert_intermediate_size": 32}
GEMMA4 = gemma_models.GEMMA4 | WINDOWS | {"num_kv_shared_layers": 2, "hidden_size_per_layer_input": 12}
# Each writes a folder, and returns its model.
ARCHITECTURES = {
    "llama": partial(tiny_models.write, model_type="llama", tie_word_embeddings=True, **DEEP),
    "qwen2": partial(tiny_models.write, model_type="qwen2", **DEEP),
    "qwen3": partial(tiny_models.write, model_type="qwen3", head_dim=32, **DEEP),
    "qwen3moe": partial(tiny_models.write, model_type="qwen3_moe", head_dim=32, **DEEP, **EXPERTS),
    "qwen3next": partial(tiny_models.write, model_type="qwen3_next", **agent_models.QWEN3NEXT | EXPERTS),
    "qwen35": partial(tiny_models.write, model_type="qwen3_5_text"),
    "qwen35moe": partial(tiny_models.write, model_type="qwen3_5_moe_text", **EXPERTS, **SHARED),
    "qwen4exp": flash_next.write,
    "gemma3": partial(gemma_models.write, model_type="gemma3_text", **gemma_models.GEMMA3),
    "gemma4": partial(gemma_models.write, model_type="gemma4_text", **GEMMA4),
    "gpt-oss": partial(gpt_oss_models.write, mxfp4=False, num_local_experts=4, num_experts_per_tok=4, **DEEP),
    "mistral3": partial(agent_models.write_mistral3, text=agent_models.MINISTRAL | DEEP),
    "muse-glimmer": agent_models.write_muse,
}


def on(devices):
    return ("--device", devices, *UNEVEN.get(devices, ()), *UNTUNED)


def layers_of(ridge, model, *flags):
    return [part["layers"] for part in json.loads(ridge("inspect", model, "--json", *flags).stdout)["devices"]]


@pytest.fixture(scope="module")
def hybrid(tmp_path_factory):
    return write_hybrid(tmp_path_factory.mktemp("hybrid") / "hybrid.gguf")


@pytest.fixture(scope="module")
def with_head(tmp_path_factory):
    return write_with_head(tmp_path_factory.mktemp("head") / "model.gguf")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name == "qwen35" else pytest.mark.slow) for name in ARCHITECTURES]
)
@pytest.mark.parametrize("devices", [pytest.param(TWO, marks=pytest.mark.slow), THREE], ids=["two", "three"])
def test_every_architecture_matches_transformers(ridge, tmp_path, name, devices):
    model, tokens = ARCHITECTURES[name](tmp_path), encode(tmp_path, TEXT)
    assert len(layers_of(ridge, tmp_path, *on(devices), "-c", 256)) == len(devices.split(","))
    logits = ridge.logits(tmp_path, tokens, *on(devices), *EXACT, *QUICK["vulkan"][:2], "--batch", 40)
    assert mean_kl(transformers_logits(model, tokens), logits) <= SYNTHETIC_LIMIT


@pytest.mark.slow
@pytest.mark.parametrize("devices", [TWO, THREE], ids=["two", "three"])
def test_the_default_kernels_pass_the_gate(ridge, tmp_path, devices):
    gate = synthetic_gate(tmp_path, loud=True)
    for precision, limit in gate.limits.items():
        assert gate.divergence(ridge, *on(devices), "--precision", precision) <= limit


@pytest.mark.slow
@pytest.mark.parametrize("place", [("--n-cpu-moe", 3), ("--gpu-layers", 3)], ids=["experts", "layers"])
def test_the_cpu_may_have_a_part_too(ridge, tmp_path, place):
    model, tokens = ARCHITECTURES["qwen35moe"](tmp_path), encode(tmp_path, TEXT)
    logits = ridge.logits(tmp_path, tokens, *on(TWO), *place, *EXACT, "--batch", 40)
    assert mean_kl(transformers_logits(model, tokens), logits) <= SYNTHETIC_LIMIT


def test_a_device_with_less_memory_gets_fewer_layers(ridge, hybrid):
    flags = ("--device", TWO, "-c", 65536, "--prefill", 8, "--spec", "off")
    parts = json.loads(ridge("inspect", hybrid, "--json", *flags).stdout)["devices"]
    assert [part["layers"] for part in parts] == [2, 2]
    need = sum(parts[0]["memory"][part] for part in ("weights", "state", "scratch"))
    assert layers_of(ridge, hybrid, *flags, "--vram", f"{need * 3 // 4 >> 10}K,1G") == [1, 3]
    refusal = ridge.refusal("inspect", hybrid, *flags, "--vram", f"{need * 3 // 4 >> 10}K")
    assert re.search(r"but --vram allows .*a context of \d+ would fit", refusal)


def test_bad_lists_are_refused(ridge, hybrid):
    for flags, words in {
        ("--device", "vulkan:0,cpu"): "a list such as vulkan:0,vulkan:1",
        ("--device", "vulkan:0,"): "a list such as vulkan:0,vulkan:1",
        ("--device", "vulkan:0,vulkan:99"): "there is no Vulkan device 99",
        ("--device", ",".join(["vulkan:0"] * 17)): "at most 16 devices",
        ("--device", TWO, "--vram", "1G,"): "a size with its unit",
        ("--device", THREE, "--vram", "1G,1G"): "--vram has 2 sizes, but --device names 3 devices",
        ("--vram", "1G,1G"): "--vram has 2 sizes, but --device names one device",
    }.items():
        assert words in ridge.refusal("inspect", hybrid, *flags)


@pytest.mark.parametrize("source", ["mtp", pytest.param("drafter", marks=pytest.mark.extra)])
def test_drafts_leave_greedy_text_alone(ridge, with_head, tmp_path, source):
    flags = ("--temp", 0, "--repeat-penalty", 1.5)
    drafter = ("--mtp", "none", "--drafter", write_drafter(tmp_path / "drafter.gguf")) if source == "drafter" else ()
    drafted = reply(ridge, with_head, *flags, *on(TWO), *QUICK["vulkan"], "--spec", 3, *drafter, length=24)
    assert drafted["tokens"] == reply(ridge, with_head, *flags, "--device", "cpu", "--spec", "off", length=24)["tokens"]
    assert drafted["speculation"][source]["drafted"] > 0


@pytest.mark.parametrize(("before", "after"), [(THREE, ONE), pytest.param(ONE, TWO, marks=pytest.mark.slow)])
@pytest.mark.extra
def test_saved_state_passes_between_one_device_and_several(tmp_path, before, after):
    conversation = Conversation("hybrid", "f16", "cpu")
    with conversation.serve(tmp_path, tmp_path / "cold") as server:
        _, expected = conversation.second_turn(server)

    def serve(devices):
        flags = ("--state-dir", tmp_path / "state", *EXACT, *QUICK["vulkan"], *on(devices)[2:])
        return Server(tmp_path / "hybrid.gguf", *flags, device=devices)

    with serve(before) as server:
        conversation.first_turn(server)
    with serve(after) as server:
        known, chances = conversation.second_turn(server)
    assert known >= conversation.length - 1
    np.testing.assert_allclose(chances, expected, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("spec", ["off", "auto", 3])
def test_streams_that_pause_each_other_get_the_same_text(with_head, spec):
    def ask(server, n):
        fields = {"temperature": 0, "repeat_penalty": 1.3 + n / 10, "max_tokens": 110, "ignore_eos": True}
        return answer(server, fields, "abcd" * n)[:3]

    streams = range(1, 6)  # none of which comes near a tie
    with Server(with_head, *EXACT, "--spec", "off", checks_prompts=False) as server:
        expected = [ask(server, n) for n in streams]
    flags = (*EXACT, *QUICK["vulkan"], *on(THREE)[2:], "--spec", spec, "-c", 256, "--cache-vram", 0)
    with Server(with_head, *flags, device=THREE, checks_prompts=False) as server, ThreadPoolExecutor(5) as pool:
        assert list(pool.map(partial(ask, server), streams)) == expected
        assert server.metric("requests_paused_total") > 0


@pytest.mark.slow
def test_an_image_is_read_as_on_the_cpu(tmp_path):
    model, tower = seeing.write_seeing(tmp_path)
    messages, chances = [seeing.showing(seeing.plain(40), "What is this? " * 9)], []
    for devices in ("cpu", TWO):
        flags = ("--mmproj", tower, *EXACT, *UNTUNED, "-c", 1024, "--prefill", 32)
        with Server(model, *flags, device=devices, checks_prompts=False) as server:
            chances.append(seeing.answer(server, messages)["chances"])
            assert ("of vulkan:0, for" in server.log()) == (devices == TWO)
    assert chances[1] == pytest.approx(chances[0], abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bert", "nomic", "qwen3-mean"])
def test_embeddings_match_transformers(ridge, tmp_path, kind):
    expected, texts = vector_models.write(tmp_path / kind, kind), ["a", "running far " * 11]
    assert len(layers_of(ridge, tmp_path / kind, *on(TWO))) == 2
    with Server(tmp_path / kind, *on(TWO)[2:], device=TWO, checks_prompts=False) as server:
        wanted = vector_models.unit([expected.vector(text) for text in texts])
        assert np.linalg.norm(vector_models.embed(server, texts) - wanted, axis=1).max() < 0.004


@pytest.mark.slow
def test_a_servers_models_share_the_devices_or_take_turns(tmp_path):
    shelf, hello = Shelf(tmp_path), [user("abc efg " * 9)]
    flags = ("-c", 16384, "--cache-vram", 0, *QUICK["vulkan"], *UNTUNED)
    with shelf.serve(*flags, device=TWO) as server:
        size = server.size_of("early")
        server.say("late", hello)
        assert server.loaded().keys() == {"early", "late"}
    with shelf.serve(*flags, "--vram", f"{size * 3 // 4 >> 10}K,{size >> 10}K", device=TWO) as server:
        first = server.say("early", hello)
        server.say("late", hello)
        assert server.loaded().keys() == {"late"}
        followed = [*hello, first["choices"][0]["message"], user("hgf")]
        assert cached(server.say("early", followed)) >= first["usage"]["total_tokens"] - 1
