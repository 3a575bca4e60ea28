"""Block drafters as users meet them: the flag, finding them, the same text, and saved state."""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from block_drafters import KINDS, write_drafter
from drafting import EXACT, QUICK, REQUESTS, answer, reply, write_with_head
from gguf import GGUFReader
from hub_user import User
from hybrid_model import write_hybrid
from mock_hub import Hub
from program import ROOT
from serving import Server, cached, user

CPU = ("--device", "cpu", "-t", 1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_with_head(tmp_path_factory.mktemp("model") / "hybrid.gguf")


@pytest.fixture(scope="module")
def drafters(tmp_path_factory, model):
    """DSpark's Markov head is the model without its layers, which is a fair guess at what they make of a token."""
    folder = tmp_path_factory.mktemp("drafters")
    stored = {tensor.name: np.array(tensor.data) for tensor in GGUFReader(model).tensors}
    markov = {
        "markov_w1.weight": stored["token_embd.weight"],
        "markov_w2.weight": stored["output.weight"],
        "output_norm.weight": np.full(64, 0.1, np.float32),
        "conf_proj.weight": np.zeros((1, 128), np.float32),
    }
    return {k: write_drafter(folder / f"{k}.gguf", k, tensors=markov if k == "dspark" else None) for k in KINDS}


@pytest.mark.parametrize("kind", KINDS)
def test_the_text_is_the_same_with_a_drafter_up_to_the_end_of_the_context(ridge, model, drafters, kind):
    accepted = 0
    for sampling in (("--temp", 0, "--repeat-penalty", 1.5), ("--temp", 1, "--seed", 3)):
        flags = (*sampling, *CPU, "-c", 131, "--mtp", "none")
        plain = reply(ridge, model, *flags, "--spec", "off", length=200)
        for spec in (2, 15, "auto"):
            drafted = reply(ridge, model, *flags, "--spec", spec, "--drafter", drafters[kind], length=200)
            assert (drafted["tokens"], drafted["ending"]) == (plain["tokens"], plain["ending"])
            counts = drafted["speculation"]
            assert counts["mtp"]["drafted"] == 0 and (spec == "auto" or counts["drafter"]["drafted"] > 50)
            accepted += counts["drafter"]["accepted"]
    assert accepted > 0


def on_vulkan(*flags, marks=pytest.mark.extra):
    return pytest.param(("--device", "vulkan", *QUICK["vulkan"], *flags), marks=marks, id=" ".join(flags) or "whole")


@pytest.mark.parametrize(
    "place", [on_vulkan(), on_vulkan("--gpu-layers", "1"), on_vulkan("--kv", "q8", marks=pytest.mark.slow)]
)
def test_greedy_text_is_the_same_on_a_gpu(ridge, model, drafters, place):
    flags = ("--temp", 0, "--repeat-penalty", 1.5, *place, "--mtp", "none")
    drafted = reply(ridge, model, *flags, "--spec", 3, "--drafter", drafters["dspark"], length=24)
    assert drafted["tokens"] == reply(ridge, model, *flags, "--spec", "off", length=24)["tokens"]
    assert drafted["speculation"]["drafter"]["accepted"] > 0


def test_concurrent_greedy_requests_with_tools_and_schemas_are_the_same(model, drafters):
    requests = [fields | {"temperature": 0, "repeat_penalty": 1.3} for fields in REQUESTS]
    with Server(model, "--spec", "off", checks_prompts=False) as server:
        expected = [answer(server, fields)[:3] for fields in requests]
    for spec in (7, "auto"):
        server = Server(model, "--spec", spec, "--drafter", drafters["dspark"], checks_prompts=False)
        with server, ThreadPoolExecutor(len(requests)) as pool:
            assert list(pool.map(lambda fields, server=server: answer(server, fields)[:3], requests)) == expected
            sources = ("drafter", "mtp", "grammar", "lookup")
            accepted = {name: server.metric(f'draft_source_accepted_total{{source="{name}"}}') for name in sources}
            assert sum(accepted.values()) == server.metric("draft_tokens_accepted_total")
            assert accepted["grammar"] > 0 and (spec == "auto" or accepted["drafter"] > 0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.extra_cases("dflash")
def test_more_streams_than_there_are_rows_and_pages_for_get_the_same_text(model, drafters, kind):
    requests = [{"seed": seed, "temperature": seed % 2, "max_tokens": 60 + 9 * seed} for seed in range(12)]
    flags = ("-c", 320, "--cache-vram", 0, "--parallel", 12, "--mtp", "none")
    with Server(model, *flags, "--spec", 7, "--drafter", drafters[kind], checks_prompts=False) as server:
        with ThreadPoolExecutor(len(requests)) as pool:
            together = list(pool.map(lambda fields: answer(server, fields), requests))
        assert server.metric('draft_source_tokens_total{source="drafter"}') > 0
    with Server(model, *flags, "--spec", "off", checks_prompts=False) as server:
        assert together == [answer(server, fields) for fields in requests]


def test_a_cached_turn_and_a_restart_draft_as_a_cold_turn_does(model, drafters, tmp_path):
    """A drafter whose drafts depend on little but its cache."""
    strong = {"blk.0.attn_output.weight": 30 * np.eye(64, dtype=np.float32)}
    first = write_drafter(tmp_path / "first.gguf", tensors=strong)
    second = write_drafter(tmp_path / "second.gguf", tensors=strong | {"enc.output_norm.weight": -np.ones(64, "f")})
    prompt = [user("abc " * 60)]

    def turn(*flags, state=None, reads_first=False):
        """The reply and how its drafts fared, and how many tokens were cached."""
        saving = ("--state-dir", tmp_path / state) if state else ()
        with Server(model, "--spec", 7, *flags, *saving, checks_prompts=False) as server:
            if reads_first:
                server.chat(prompt, max_tokens=1)
            answered = server.chat(prompt, max_tokens=120, temperature=2, top_k=0, top_p=1, seed=1)
            assert "damaged" not in server.log()
            drafts = server.metric("draft_tokens_total"), server.metric("draft_tokens_accepted_total")
            return answered["choices"][0]["message"], drafts, cached(answered) > 150

    alone = ("--drafter", first, "--mtp", "none")
    text, cold, was_cached = turn(*alone, state="own")
    assert not was_cached and cold[1] > 0
    assert turn(*alone, reads_first=True) == turn(*alone, state="own") == (text, cold, True)

    # The drafter's share is found behind that of a head which is now left out.
    turn("--drafter", first, state="with head")
    assert turn(*alone, state="with head") == (text, cold, True)

    # The model's share is used whoever saved it, and another drafter's counts as none.
    turn("--mtp", "none", state="without")
    turn("--drafter", second, "--mtp", "none", state="other")
    blank = turn(*alone, state="without")
    assert turn(*alone, state="other") == blank and blank[0] == text and blank[1] != cold and blank[2]
    assert turn("--spec", "off", state="own") == (text, (0, 0), True)


def used(ridge, model, *flags):
    """The sources that drafted, and the notes."""
    done = ridge("run", model, "abcdefgh", "--raw", "-n", 30, "--seed", 1, "--spec", 2, "--json", *CPU, *flags)
    counts = json.loads(done.stdout)["speculation"]
    return {source for source in ("drafter", "mtp") if counts[source]["drafted"] > 0}, done.stderr


@pytest.mark.parametrize(
    ("own", "name"),
    [
        ("Tiny-1B-Q4_K_M.gguf", "dflash-Tiny-1B-Q8_0.gguf"),
        ("Tiny-1B-UD-Q4_K_XL.gguf", "Tiny-1B-DFlash2-BF16.gguf"),
        ("Q4_K_M/Tiny-1B-Q4_K_M.gguf", "DSpark/Tiny-1B-Q8_0.gguf"),
        ("model.gguf", "drafter.gguf"),
    ],
)
def test_a_drafter_beside_the_model_is_found(ridge, drafters, tmp_path, own, name):
    for path in (own, name):
        (tmp_path / path).parent.mkdir(exist_ok=True)
    model = write_hybrid(tmp_path / own)
    shutil.copy(drafters["dflash"], tmp_path / name)
    sources, notes = used(ridge, model)
    assert sources == {"drafter"} and f"using the drafter {tmp_path / name}" in notes
    assert used(ridge, model, "--drafter", "none")[0] == set()


def test_a_head_beside_the_model_is_found_and_is_a_rival_of_the_drafter(ridge, model, drafters, tmp_path):
    bare = write_hybrid(tmp_path / "Tiny-Q4_0.gguf")
    shutil.copy(model, tmp_path / "mtp-Tiny-Q8_0.gguf")
    assert used(ridge, bare)[0] == {"mtp"} and used(ridge, bare, "--mtp", "none")[0] == set()
    assert used(ridge, bare, "--drafter", drafters["dflash"])[0] == {"drafter", "mtp"}


def test_a_drafter_that_is_wrong_is_refused_only_if_asked_for(ridge, drafters, tmp_path):
    model = write_hybrid(tmp_path / "Tiny-Q4_0.gguf")
    wide = write_drafter(tmp_path / "dflash-Wide-Q8_0.gguf", width=128)
    run = ("run", model, "a", "-n", 2, *CPU)
    assert wide.name in ridge.refusal(*run, "--drafter", wide)
    assert "is not a DFlash" in ridge.refusal(*run, "--drafter", model)
    assert "absent.gguf" in ridge.refusal(*run, "--drafter", tmp_path / "absent.gguf")
    assert "--drafter" in ridge.refusal("run", wide, *run[2:])
    sources, notes = used(ridge, model)
    assert sources == set() and f"{wide.name} is left out" in notes

    # Its own model explains it, and a file that is cut short hides no whole one.
    write_hybrid(tmp_path / "Wide-Q4_0.gguf")
    assert "drafter" not in used(ridge, model)[1].replace(str(tmp_path), "")
    (tmp_path / "dflash-Tiny-Q8_0.gguf").write_bytes(drafters["dflash"].read_bytes()[:2000])
    assert "dflash-Tiny-Q8_0.gguf is left out" in used(ridge, model)[1]
    shutil.copy(drafters["dflash"], tmp_path / "dflash-Tiny-BF16.gguf")
    assert used(ridge, model)[0] == {"drafter"}


def test_a_found_drafter_that_does_not_fit_is_left_out_and_the_head_stays(ridge, model, tmp_path):
    own = shutil.copy(model, tmp_path / "Tiny.gguf")
    large = {f"blk.0.ffn_{name}.weight": np.zeros((32768, 64), np.float16) for name in ("gate", "up")}
    large["blk.0.ffn_down.weight"] = np.zeros((64, 32768), np.float16)
    drafter = write_drafter(tmp_path / "Tiny-DFlash.gguf", keys={"dflash.feed_forward_length": 32768}, tensors=large)
    limit = ("--vram", "8M", "--prefill", 16)
    sources, notes = used(ridge, own, *limit)
    assert sources == {"mtp"} and "Tiny-DFlash.gguf is left out: with it" in notes
    assert "--vram allows" in ridge.refusal("inspect", own, *CPU, *limit, "--drafter", drafter)


def test_pull_offers_the_repositorys_drafter_which_is_then_used(ridge, model, drafters, tmp_path):
    name = "m-DFlash2-Q8_0.gguf"
    files = {"m-Q8_0.gguf": write_hybrid(tmp_path / "m.gguf").read_bytes(), name: drafters["dflash2"].read_bytes()}
    with Hub(files) as hub:
        for home in ("pulls", "names"):
            someone = User(ridge, hub, tmp_path / home)

            def run(*arguments, someone=someone):
                return ridge(*arguments, env=someone.env)

            assert f"`ridge pull owner/repo:{name}`" in run("pull", "owner/repo").stderr
            assert used(run, "owner/repo")[0] == set() and list(someone.snapshot()) == ["m-Q8_0.gguf"]
            if home == "pulls":
                run("pull", f"owner/repo:{name}")
            else:
                assert used(run, "owner/repo", "--drafter", "owner/repo")[0] == {"drafter"}
            assert used(run, "owner/repo")[0] == {"drafter"}
            assert "ridge pull" not in run("pull", "owner/repo").stderr
            assert sorted(entry["kind"] for entry in json.loads(run("list", "--json").stdout)) == ["dflash", "model"]


def test_serve_downloads_a_named_drafter_once(ridge, model, drafters, tmp_path):
    with Hub({"dflash-m-BF16.gguf": drafters["dflash"].read_bytes()}) as hub:
        env = {k: v for k, v in (os.environ | User(ridge, hub, tmp_path).env).items() if v is not None}
        with Server(
            model, "--spec", 3, "--drafter", "owner/repo", "--mtp", "none", env=env, checks_prompts=False
        ) as server:
            asked = len(hub.requests)
            server.json("/api/generate", {"model": "hybrid", "keep_alive": 0})
            server.chat([user("a")], max_tokens=8)
            assert server.metric("model_loads_total") == 2 and len(hub.requests) == asked > 0
            assert server.metric('draft_source_tokens_total{source="drafter"}') > 0


def test_eval_and_bench_take_a_drafter(ridge, model, drafters, tmp_path):
    agreeing = [shutil.copy(path, tmp_path) for path in (model, drafters["dflash"])]
    script = "import sys, agreeing_weights; agreeing_weights.make_agree(*sys.argv[1:])"
    subprocess.run([sys.executable, "-c", script, *agreeing], cwd=ROOT / "tools", check=True)
    tokens = range(60, 80)
    for (target, drafter), agrees in ((agreeing, True), ((model, drafters["dflash"]), False)):
        own = ridge.logits(target, tokens, *CPU, *EXACT)
        drafted = ridge.logits(target, tokens, *CPU, *EXACT, "--draft", 3, "--drafter", drafter)
        assert np.allclose(own, drafted, atol=1e-3) == agrees
    # A chained drafter's second draft is not its first.
    first, second = (ridge.logits(model, tokens, *CPU, "--draft", n, "--drafter", drafters["dspark"]) for n in (1, 2))
    assert not np.allclose(first[1:-1], second[2:], atol=1e-3)
    evaluate = ("eval", model, "--tokens", ridge.scratch / "input.tokens", *CPU, "--drafter", drafter)
    assert "at most 7" in ridge.refusal(*evaluate, "--draft", 8) and "--draft" in ridge.refusal(*evaluate)

    bench = ("bench", agreeing[0], *CPU, "-p", 8, "-n", 32, "-r", 1, "--drafter", agreeing[1], "--mtp", "none")
    table = ridge(*bench, "--spec", "off,7", "--temp", 1, "--seed", 1).stdout
    assert re.search(r"the drafter drafted (\d+) tokens, of which \1 were accepted", table)
    assert "add --spec" in ridge.refusal(*bench)


@pytest.mark.extra
def test_the_measuring_script_runs_and_its_scripted_weights_agree(ridge, model, drafters, tmp_path):
    """Its verdicts are about speed, and so are not checked."""
    sizes = ("--depth", 64, "--prompt", 32, "--tokens", 32, "--repetitions", 1, "--work", tmp_path)
    script = (
        ROOT / "tools" / "check_drafting.py",
        model,
        drafters["dflash"],
        "--ridge",
        ridge.path,
        *sizes,
        "--",
        *CPU,
    )
    done = subprocess.run([sys.executable, *map(str, script)], capture_output=True, text=True, check=False)
    assert len(re.findall(r"^(ok|FAIL) ", done.stdout, re.MULTILINE)) == 8, done.stderr
    assert float(re.search(r"--spec 7 over HTTP gives (\S+) tokens a pass", done.stdout)[1]) > 7
