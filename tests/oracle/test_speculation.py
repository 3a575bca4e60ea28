"""The MTP head against numpy, and drafting through the command line and the server."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import gguf_writer
import pytest
import tiny_models
from block_drafters import write_drafter
from comparing import SYNTHETIC_LIMIT, mean_kl
from drafting import EXACT, QUICK, REQUESTS, answer, reply, write_with_head
from numpy_head import NumpyHead
from safetensors.numpy import save_file
from serving import Server, cached, user

EXPERTS = {
    "num_experts": 6,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 32,
}


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    """With the head in the folder, in a GGUF, in a GGUF of its own, and left out."""
    root = tmp_path_factory.mktemp("mtp")
    head = NumpyHead(root / "folder", "qwen3_5_text")
    keys, tensors = head.gguf
    gguf_writer.write(root / "bare.gguf", keys, tensors)
    keys = keys | {"qwen35.block_count": 5, "qwen35.nextn_predict_layers": 1}
    gguf_writer.write(root / "whole.gguf", keys, tensors | head.as_block(4))
    shared = {name: values for name, values in tensors.items() if not name.startswith("blk.")}
    gguf_writer.write(root / "head.gguf", keys, shared | head.as_block(4))
    gguf_writer.write(root / "other.gguf", keys, head.as_block(7))
    return head


@pytest.mark.parametrize(
    ("model", "head", "draft", "device"),
    [
        ("folder", None, 3, "cpu"),
        ("whole.gguf", None, 1, "cpu"),
        ("bare.gguf", "head.gguf", 2, "cpu"),
        ("bare.gguf", "folder", 2, "cpu"),
        ("whole.gguf", None, 2, "vulkan"),
    ],
)
def test_the_head_matches_numpy(ridge, dense, model, head, draft, device):
    root = dense.folder.parent
    flags = ("--draft", draft, "--device", device, *EXACT, *QUICK[device], *(("--mtp", root / head) if head else ()))
    assert mean_kl(dense.logits(draft), ridge.logits(root / model, dense.tokens, *flags)) < SYNTHETIC_LIMIT


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    return NumpyHead(tmp_path_factory.mktemp("mtp") / "folder", "qwen3_5_moe_text", **EXPERTS)


def slow(*flags):
    return pytest.param(("--device", "vulkan", *QUICK["vulkan"], *flags), marks=pytest.mark.slow, id=" ".join(flags))


@pytest.mark.parametrize("place", [("--device", "cpu"), slow(), slow("--n-cpu-moe", "5"), slow("--gpu-layers", "1")])
def test_a_head_with_experts_matches_numpy_and_leaves_greedy_text_alone(ridge, sparse, place):
    actual = ridge.logits(sparse.folder, sparse.tokens, "--draft", 2, *place, *EXACT)
    assert mean_kl(sparse.logits(2), actual) < SYNTHETIC_LIMIT

    # A penalty below 1 makes the model repeat itself, so that some drafts are accepted.
    flags = ("--temp", 0, "--repeat-penalty", 0.3, "--repeat-last-n", 6)
    drafted = reply(ridge, sparse.folder, *flags, *place, "--spec", 3)
    assert drafted["tokens"] == reply(ridge, sparse.folder, *flags, "--device", "cpu", "--spec", "off")["tokens"]
    assert 0 < drafted["speculation"]["accepted"] < drafted["speculation"]["drafted"]


@pytest.mark.parametrize(
    "place", [("--device", "cpu"), slow("--n-cpu-moe", "5"), slow("--n-cpu-moe", "1"), slow("--gpu-layers", "1")]
)
def test_a_drafter_leaves_the_greedy_text_of_a_model_with_experts_alone(ridge, sparse, tmp_path, place):
    drafter = write_drafter(tmp_path / "d.gguf", width=96, vocabulary=tiny_models.VOCABULARY, taps=(1, 3))
    flags = ("--temp", 0, "--repeat-penalty", 0.3, "--repeat-last-n", 6)
    drafted = reply(ridge, sparse.folder, *flags, *place, "--spec", 3, "--drafter", drafter, "--mtp", "none")
    assert drafted["tokens"] == reply(ridge, sparse.folder, *flags, "--device", "cpu", "--spec", "off")["tokens"]
    assert drafted["speculation"]["drafter"]["drafted"] > 0 and drafted["speculation"]["accepted"] > 0


def test_a_head_that_is_wrong_or_missing_is_refused_only_if_asked_for(ridge, dense, tmp_path):
    root = dense.folder.parent
    run = ("run", root / "bare.gguf", "a", "--device", "cpu", "-n", 2)
    assert "no MTP head for a model of 4 layers" in ridge.refusal(*run, "--mtp", root / "other.gguf")
    assert "no MTP head" in ridge.refusal(*run, "--draft-vocab", "en")
    assert "absent.gguf" in ridge.refusal(*run, "--mtp", root / "absent.gguf")
    for flag, value in (("--spec", "16"), ("--spec", "off,auto"), ("--draft-vocab", "latin"), ("--draft-vocab", "0")):
        assert f"{flag} cannot be" in ridge.refusal(*run, flag, value)

    broken = shutil.copytree(dense.folder, tmp_path / "broken")
    save_file(dense.stored | {"mtp.fc.weight": dense.tensors["mtp.fc.weight"]}, broken / "model.safetensors")
    assert "the MTP head is left out" in ridge("run", broken, *run[2:]).stderr


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_with_head(tmp_path_factory.mktemp("drafts") / "hybrid.gguf")


def test_greedy_text_is_the_same_and_run_says_what_drafts_gave(ridge, model, device):
    flags = ("--temp", 0, "--repeat-penalty", 1.5, "--device", device, *QUICK[device])
    plain, drafted = (reply(ridge, model, *flags, "--spec", spec) for spec in ("off", 3))
    assert drafted["tokens"] == plain["tokens"]
    counts = drafted["speculation"]
    assert 0 < counts["accepted"] < counts["drafted"] and plain["speculation"]["drafted"] == 0
    assert counts["tokens_per_pass"] == pytest.approx(drafted["decode_steps"] / counts["passes"])


def test_tokens_of_the_context_can_be_drafted_whatever_the_vocabulary(ridge, model):
    def accepted(vocabulary, prompt):
        flags = ("--seed", 1, "--temp", 0.5, "--device", "cpu", "--spec", 1, "--draft-vocab", vocabulary)
        return reply(ridge, model, *flags, prompt=prompt)["speculation"]["mtp"]["accepted"]

    # The model writes only these, and the three most frequent tokens are none of them.
    everything = " ".join(first + second for first in "abcdefgh" for second in ["", *"abcdefgh"])
    assert accepted(3, everything) == accepted("all", everything) > 0
    assert accepted(3, "z") < accepted("all", "z") == accepted("en", "z")


def test_the_memory_plan_counts_the_head_and_leaves_it_out_where_it_does_not_fit(ridge, model):
    def inspect(*flags):
        return ("inspect", model, "--device", "cpu", "-t", 1, "-c", 65536, "--prefill", 16, "--json", *flags)

    plain, drafting = (json.loads(ridge(*inspect(*flags)).stdout)["memory"] for flags in (("--spec", "off"), ()))
    assert drafting["state"] == 2 * 65536 * 128 + (plain["state"] - 65536 * 128) + 64 * 4
    assert drafting["weights"] > plain["weights"] and drafting["scratch"] > plain["scratch"]
    assert "the MTP head is left out" in ridge(*inspect("--vram", "12M")).stderr
    assert "--vram allows" in ridge.refusal(*inspect("--vram", "12M", "--mtp", model))


def test_bench_puts_the_modes_side_by_side(ridge, model, tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("abcdefgh " * 9)
    bench = ("bench", model, "--device", "cpu", "-t", 1, "-n", 12, "-r", 2, "--text", text)
    table = ridge(*bench, "--spec", "off,2").stdout
    assert re.search(r"tg12 +0 +2 +[\d.]+ \([\d.]+x\) +[\d.]+ \([\d.]+x\)", table) and "the MTP head drafted" in table
    rows = json.loads(ridge(*bench, "--spec", "2", "-p", 8, "--json").stdout)
    assert [(row["test"], row["spec"]) for row in rows] == [("pp8", "2"), ("tg12", "2")]
    assert rows[1]["speculation"]["passes"] + rows[1]["speculation"]["accepted"] == 24
    assert "add --spec" in ridge.refusal(*bench)
    assert "has only" in ridge.refusal(*bench, "--spec", "auto", "-p", 999)


def test_the_server_gives_the_same_replies_and_counts_its_drafts(model):
    with Server(model, "--spec", "off") as server:
        expected = [answer(server, fields) for fields in REQUESTS]
        assert server.metric("draft_tokens_total") == 0
    assert expected[2][1] == "stop"
    with Server(model, "--spec", 3) as server, ThreadPoolExecutor(len(REQUESTS)) as pool:
        for actual, wanted in zip(pool.map(lambda fields: answer(server, fields), REQUESTS), expected, strict=True):
            assert actual[:3] == wanted[:3] and actual[3] == pytest.approx(wanted[3], abs=2e-3)
        accepted, passes = server.metric("draft_tokens_accepted_total"), server.metric("decode_passes_total")
        assert 20 < accepted < server.metric("draft_tokens_total")
        # A reply's first token comes from reading its prompt.
        assert accepted + passes + len(REQUESTS) == server.metric("generated_tokens_total")
        assert re.search(r"\d+ of \d+ drafts accepted, [\d.]+ tokens a pass", server.log())


@pytest.mark.parametrize("modes", [("off", 3), (3, "off")])
def test_saved_state_opens_with_the_head_and_without(model, tmp_path, modes):
    replies = []
    for mode in modes:
        with Server(model, "--spec", mode, "--state-dir", tmp_path / "state") as server:
            replies.append(server.chat([user("abc " * 60)], max_tokens=30, temperature=0))
            assert "damaged" not in server.log()
    assert cached(replies[0]) == 0 and cached(replies[1]) > 150
    assert replies[0]["choices"][0]["message"] == replies[1]["choices"][0]["message"]


def test_lookup_copies_a_file_in_few_passes(ridge, smol_f16):
    code = (
        "def mean(values):\n    total = 0\n    for value in values:\n        total += value\n"
        "    return total / len(values)\n\n\ndef spread(values):\n    middle = mean(values)\n"
        "    return max(abs(value - middle) for value in values)\n"
    )
    prompt = f"Here is stats.py:\n\n```python\n{code}```\n\nRepeat the file, but rename `total` to `sum_so_far`."
    flags = ("run", smol_f16, prompt, "--temp", 0, "-n", 60, "--device", "cpu", "--json")
    plain, drafted = (json.loads(ridge(*flags, "--spec", spec).stdout) for spec in ("off", 7))
    assert drafted["tokens"] == plain["tokens"]
    assert "    for value in values:\n" in drafted["reply"]
    assert drafted["speculation"]["tokens_per_pass"] >= 2
