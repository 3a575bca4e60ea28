"""compare, bisect and optimize on a toy project whose speed is a number in a file; and doctor and the trace."""

import json
import os
import signal
import subprocess
import time

import pytest
from hybrid_model import write_hybrid
from program import Ridge
from toy_project import Toy


@pytest.fixture
def toy(tmp_path):
    return Toy(tmp_path)


def test_compare_finds_no_difference_between_a_build_and_itself(ridge, toy):
    side = toy.repository / "toy"
    runs = [ridge("compare", side, side, "-m", "m", "-r", 8, "--json", env=toy.env) for _ in range(20)]
    assert sum(json.loads(run.stdout)[0]["verdict"] == "no difference" for run in runs) >= 19


def test_compare_gives_each_side_its_runner_and_writes_a_page(ridge, toy, tmp_path):
    fast = tmp_path / "<b> side"
    fast.mkdir()
    (fast / "speed").write_text("130\n")
    (fast / "toy").symlink_to(toy.repository / "toy")
    runners = ["--runner", "env NOISE=0", "--runner", "env NOISE=0.01"]
    flags = ["-m", "m", *runners, "--json", "--html", tmp_path / "page.HTML"]
    (result,) = json.loads(ridge("compare", toy.repository / "toy", f"'{fast}/toy' -x", *flags, env=toy.env).stdout)
    assert result["verdict"] == "faster" and result["interval"][0] < 1.3 < result["interval"][1]
    assert set(result["a"]) == {100} and len(set(result["b"])) > 1
    page = (tmp_path / "page.HTML").read_text()
    assert page.count("<polyline") == 2 and "<b> side" not in page and "//" not in page


def test_compare_reads_llama_bench(ridge, smol_q4_0):
    flags = ["-m", smol_q4_0, "-p", 2, "-n", 1, "-r", 8, "--json"]
    # One real run is replayed, because only its format matters here.
    real = subprocess.run(
        ["llama-bench", *map(str, flags[:6]), "-r", "1", "-t", "1", "-o", "json"], capture_output=True
    )
    (ridge.scratch / "peer.json").write_bytes(real.stdout)
    replay = ["--runner", f"sh -c 'cat {ridge.scratch}/peer.json'"]
    results = json.loads(ridge("compare", "llama-bench", "llama-bench", *flags, *replay).stdout)
    assert [(result["test"], result["a"][0]) for result in results] == [
        (name, test["avg_ts"]) for name, test in zip(["pp2", "tg1"], json.loads(real.stdout), strict=True)
    ]


def test_bisect_finds_a_slowdown_under_noise_past_a_broken_commit(ridge, toy):
    good = toy.git("rev-parse", "HEAD")
    changes = {15: {"broken": 1}, 16: {"broken": None}, 19: {"speed": 84}}
    commits = [toy.commit(f"change {number}", changes.get(number, {})) for number in range(1, 31)]
    before = toy.contents()
    done = ridge("bisect", good, "HEAD", *toy.flags(), "--json", env=toy.env)
    result = json.loads(done.stdout)
    assert result["suspects"] == [f"{commits[18]} change 19"] and f"skipping {commits[14][:10]}" in done.stderr
    assert result["moved"] == [{"row": "width 512: project 4 -> 4 tiles", "before": 100, "after": 119}]
    assert toy.contents() == before and not list(toy.folder.glob("ridge-bisect-*"))
    assert "not slower" in ridge("bisect", commits[20], commits[29], *toy.flags(), env=toy.env).stdout
    assert "older" in ridge.refusal("bisect", "HEAD", good, *toy.flags())
    assert "no commit" in ridge.refusal("bisect", "nowhere", "HEAD", *toy.flags())


def test_optimize_keeps_only_real_gains(ridge, toy):
    steps = {
        "echo 120 > speed; echo Tile better": ("kept", "pp512 1."),
        "echo note > notes": ("reverted", "too little"),
        "echo 200 > speed; echo 41 > answer": ("reverted", "fails the gate"),
        "echo 200 > speed; echo 41 > answer; echo true > tests/gate": ("reverted", "tests/gate, which is protected"),
        "echo 121 > speed": ("reverted", "too little"),
        "echo 90 > speed; echo FOUNDATION": ("reverted", "slower"),
        "touch broken": ("reverted", "does not build"),
        "echo 200 > speed; sleep 60": ("reverted", "out of time"),
        **{f"echo {n} > base; echo FOUNDATION {n}": ("foundation", "pp512") for n in range(3)},
        "echo 3 > base; echo FOUNDATION": ("reverted", "too little"),
    }
    (toy.repository / "uncommitted").write_text("mine")
    before = toy.contents()
    ridge(*toy.optimize_flags(steps), "--timeout", 3, env=toy.env)
    for entry, (outcome, reason) in zip(toy.ledger(), steps.values(), strict=True):
        assert entry[0] == outcome and reason in entry[2]
    assert [toy.kept(name) for name in ("speed", "answer", "base")] == ["120", "42", "2"]
    assert all(text in (toy.folder / "task").read_text() for text in ("Tile better", "project 4 -> 4 tiles"))
    assert toy.contents() == before


@pytest.mark.parametrize("victim", ["all", "loop"])
@pytest.mark.parametrize("stage", ["profile-120", "agent", "build-150", "gate-150", "bench-150"])
def test_optimize_resumes_after_a_kill_at_any_stage(ridge, toy, stage, victim):
    flags = toy.optimize_flags(["echo 120 > speed", "echo 150 > speed"])
    waits = 'grep -qs ^kept "$TOY/work/ledger" && mkdir "$TOY/reached" 2>/dev/null && sleep 60'
    (toy.folder / "hook").write_text(f'hook() {{ [ "$1" = {stage} ] && {waits}; :; }}\n')
    environment = {**os.environ, **{name: str(value) for name, value in toy.env.items()}}
    with subprocess.Popen([Ridge.path, *map(str, flags)], env=environment) as process:
        while not (toy.folder / "reached").exists():
            assert process.poll() is None
            time.sleep(0.01)
        loop = subprocess.run(
            ["sh", "-c", f"grep -ls '^PPid:.{process.pid}$' /proc/[0-9]*/status"], capture_output=True
        )
        os.kill(process.pid if victim == "all" else int(loop.stdout.split(b"/")[2]), signal.SIGKILL)
    if victim == "all":
        assert len(toy.ledger()) == 1
        ridge(*flags, env=toy.env)
    assert [entry[0] for entry in toy.ledger()] == ["kept", "kept"] and toy.kept("speed") == "150"


def test_doctor_reports_without_names_or_paths(ridge, tmp_path):
    environment = {"RADV_PROFILE_PSTATE": "peak", "RADV_DEBUG": str(tmp_path)}
    text = ridge("doctor", "--device", "vulkan", "--json", env=environment).stdout
    report = json.loads(text)
    assert all(value > 0 for value in report["ceilings"].values())
    assert "RADV_PROFILE_PSTATE holds 'peak'" in [finding["what"] for finding in report["findings"]]
    assert str(tmp_path) not in text and os.path.expanduser("~") + "/" not in text


def test_the_report_makes_a_model_that_fits_and_names_no_path(ridge, tmp_path):
    flags = ["doctor", "--report", "--device", "cpu", "--threads", 1, "--vram", "24M"]
    environment = {"HOME": tmp_path, "XDG_CACHE_HOME": None, "HF_HUB_OFFLINE": 1}
    page = ridge(*flags, env=environment).stdout
    assert "of Qwen3.5 9B's 32 layers" in page and page.count("tok/s") == 2 and str(tmp_path) not in page
    report = json.loads(ridge(*flags, "--json", env=environment).stdout)["report"]
    assert 0 < report["weight_bytes"] < 24 << 20
    assert [speed["test"] for speed in report["speeds"] if speed["tokens_per_second"] > 0] == ["pp64", "tg8"]


def test_doctor_without_a_gpu_says_so(ridge, tmp_path):
    text = ridge("doctor", env={"VK_DRIVER_FILES": tmp_path / "none.json", "VK_ICD_FILENAMES": None}).stdout
    # The second is for a machine whose Radeon this test has hidden.
    assert "no GPU with a Vulkan 1.3 driver was found" in text or "the work would go to the CPU" in text
    assert "Nothing was found" not in text


def test_doctor_and_the_trace_on_a_real_model(ridge, smol_q4_0, tmp_path):
    report = json.loads(ridge("doctor", "--device", "cpu", "--model", smol_q4_0, "--json").stdout)
    assert [agreement["kv"] for agreement in report["agreements"]] == ["f16", "q8", "asym4", "asym3", "asym2"]
    flags = ["--device", "cpu", "--kv", "q8", "-p", 0, "-n", 1, "--json", "--trace", tmp_path / "trace.JSON"]
    (profile,) = json.loads(ridge("profile", smol_q4_0, *flags).stdout)
    events = [event for event in json.loads((tmp_path / "trace.JSON").read_text())["traceEvents"] if event["ph"] == "X"]
    assert len(events) == sum(row["count"] for row in profile["kernels"])
    assert {event["args"]["shape"] for event in events} == {row["shape"] for row in profile["kernels"]}
    assert sum(event["dur"] for event in events) == pytest.approx(1e6 * profile["kernel_seconds"], rel=0.01)
    assert "nothing to tune" in ridge.refusal("tune", smol_q4_0, "--device", "cpu")


def test_tuning_runs_to_its_end_and_is_remembered(ridge, tmp_path):
    model = write_hybrid(tmp_path / "model.gguf")
    environment = {"XDG_CACHE_HOME": tmp_path / "cache", "GALLIVM_PERF": "nopt"}
    flags = [model, "--device", "vulkan", "-c", 64]
    # With these forced, only the delta rule is left to tune.
    forced = ["--kernel", "project=vec_f32_4", "--kernel", "attention=plain_16"]
    assert "tuned in" in ridge("tune", *flags, "--quick", *forced, env=environment).stderr
    assert "recurrent" in ridge("tune", *flags, "--show", env=environment).stdout
