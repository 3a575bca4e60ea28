"""The pytest plugin behind ./dev test-radeons, which runs this folder's tests and some of its parent's on each chip.

Within a test that has the `radeon` fixture, every program that is started runs on that emulated GPU. The parent's
tests of Vulkan also run through HIP.
"""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from chips import CHIPS
from launch import ROOT, Run, on_radeon
from machine import Memory, write_machine

HERE = Path(__file__).parent
# Of the parent folder's tests: patterns for those of the usual share, and one for those that --all runs.
BORROWED = {
    "test_accuracy_gate.py": (
        [r"test_synthetic_model\[(?=.*loud).*exact-vulkan-512"],
        r"synthetic.*vulkan|every_way.*vulkan",
    ),
    "test_agent_models.py": ([], r"on_vulkan|stay_in_ram"),
    "test_block_drafters.py": ([r"test_vulkan_matches.*dspark defaults"], r"test_vulkan_matches"),
    "test_experts.py": (
        [r"with_offloaded_experts\[.*cache-512-fast"],
        r"test_the_gate.*vulkan|with_offloaded_experts",
    ),
    "test_gemma.py": ([r"on_vulkan\[.*gemma4-experts-gguf-150"], r"on_vulkan"),
    "test_gpt_oss.py": ([], r"on_vulkan|stay_in_ram|the_gate.*vulkan"),
    "test_flash_next.py": (
        [r"test_tiny_model_matches_transformers\[.*folder-flags5", r"test_drafts_leave_greedy_text_alone\[.*place1"],
        r"test_tiny_model_matches_transformers|test_the_head_matches|test_drafts_leave",
    ),
    "test_seeing_models.py": ([r"test_the_default_kernels\[folder.*qwen3_5\b"], r"test_the_default_kernels|a_part_on"),
    "test_several_gpus.py": (
        [r"test_drafts_leave_greedy_text_alone\[.*mtp"],
        r"every_architecture|the_gate|drafts_leave|saved_state|streams_that_pause|cpu_may_have",
    ),
    "test_speculation.py": ([r"test_the_head_matches_numpy\[.*vulkan"], r"vulkan"),
    "test_towers.py": (
        [r"test_the_default_kernels\[.*qwen3_5-folder"],
        r"test_the_default_kernels|published_widths.*vulkan",
    ),
}
# The same for HIP. In its usual share, a pattern also names the chip.
BORROWED_FOR_HIP = {
    "test_accuracy_gate.py": (
        [r"test_synthetic_model\[(?=.*loud)(?=.*gfx1[01][03]0).*fast-vulkan-512"],
        r"synthetic.*vulkan|every_way.*vulkan",
    ),
    "test_agent_models.py": ([], r"on_vulkan|stay_in_ram"),
    "test_architectures.py": ([], r"(tiny_model|unequal_sizes).*vulkan"),
    "test_block_drafters.py": ([], r"test_vulkan_matches"),
    "test_embedding_models.py": ([], r"vulkan"),
    "test_experts.py": (
        [r"with_offloaded_experts\[(?=.*gfx1201).*cache-512-fast"],
        r"test_the_gate.*vulkan|with_offloaded_experts",
    ),
    "test_gemma.py": ([r"on_vulkan\[(?=.*gfx1151).*gemma4-experts-gguf-150"], r"on_vulkan"),
    "test_gpt_oss.py": ([], r"on_vulkan|stay_in_ram|the_gate.*vulkan"),
    "test_flash_next.py": (
        [r"test_tiny_model_matches_transformers\[(?=.*gfx1201).*folder-flags5"],
        r"test_tiny_model_matches_transformers.*flags([3-9]|10)|test_the_head_matches.*flags2|test_drafts_leave.*place1",
    ),
    "test_hfq.py": ([], r"vulkan"),
    "test_kv_modes.py": ([], r"test_attention_errs.*vulkan"),
    "test_seeing_models.py": ([], r"test_the_default_kernels"),
    "test_speculation.py": ([], r"test_the_head_matches_numpy.*vulkan"),
    "test_towers.py": ([], r"test_the_default_kernels"),
}
# By the name that a test's case has for the API.
TABLES = {"radv": BORROWED, "hip": BORROWED_FOR_HIP}


@dataclass
class Radeon:
    gpu: str
    mesa: str
    log: Path

    @property
    def generation(self):
        return CHIPS[self.gpu].version[0]


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="every variant and case, which takes over an hour")
    parser.addoption("--gpu", action="append", choices=CHIPS, help="only this chip")
    parser.addoption("--mesa", default="newest", help="the version of the driver")


def pytest_configure(config):
    config.addinivalue_line("markers", "only_on(*gpus): the usual share runs it on these chips alone")
    config.addinivalue_line("markers", "last: runs after all other tests")
    if config.args_source != pytest.Config.ArgsSource.ARGS:
        config.args[:] = [str(HERE), *(str(HERE.parent / name) for name in BORROWED | BORROWED_FOR_HIP)]


def pytest_generate_tests(metafunc):
    if metafunc.definition.path.parent != HERE or "radeon" in metafunc.fixturenames:
        metafunc.parametrize("chosen_gpu", metafunc.config.option.gpu or list(CHIPS), indirect=True)
    if metafunc.definition.path.parent != HERE:
        metafunc.parametrize("chosen_api", list(TABLES), indirect=True)


def is_wanted(item, everything):
    if item.path.parent == HERE:
        chips = item.get_closest_marker("only_on")
        return everything or chips is None or item.callspec.params["chosen_gpu"] in chips.args
    api = item.callspec.params["chosen_api"]
    if item.path.name not in BORROWED | BORROWED_FOR_HIP:
        return api == "radv" or "vulkan" in item.name
    share, whole = TABLES[api].get(item.path.name, ([], "$^"))
    return any(re.search(pattern, item.name) for pattern in [*share, *[whole] * everything])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for name in {item.path.name for item in items if "::" not in "".join(config.args)}:
        for_hip = [] if config.option.gpu else BORROWED_FOR_HIP.get(name, [[]])[0]
        for pattern in [*BORROWED.get(name, [[]])[0], *for_hip]:
            if not any(item.path.name == name and re.search(pattern, item.name) for item in items):
                raise pytest.UsageError(f"no test of {name} matches {pattern}; correct it in {__file__}")
    wanted = [item for item in items if is_wanted(item, config.option.all)]
    items[:] = sorted(wanted, key=lambda item: item.get_closest_marker("last") is not None)


@pytest.fixture(scope="session")
def logs(tmp_path_factory):
    return tmp_path_factory.mktemp("dispatches")


def without_tuning(call):
    """Ridge takes the emulator for a real GPU, and would tune for it and cut its work short for fear of a reset."""

    def untuned(ridge, command, *arguments, **options):
        runs_model = command in ("eval", "run") and ("vulkan" in arguments or "hip" in arguments)
        return call(ridge, command, *arguments, *["--no-tune", "--submit-ms", 10000] * runs_model, **options)

    return untuned


@pytest.fixture(autouse=True)
def chosen_gpu(request, logs, monkeypatch, tmp_path_factory):
    if not hasattr(request, "param"):
        return None
    run = Run(request.param, tmp_path_factory.mktemp("machine"), request.config.option.mesa, log=logs / request.param)
    write_machine(run.machine, CHIPS[run.gpu], Memory())
    _, environment = on_radeon(run, ["true"])
    for name in os.environ.keys() - environment.keys():
        monkeypatch.delenv(name)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    if "ridge" in request.fixturenames:
        runner = type(request.getfixturevalue("ridge"))
        monkeypatch.setattr(runner, "__call__", without_tuning(runner.__call__))
    return Radeon(run.gpu, run.mesa, run.log)


def through_hip(command, keeps_variants):
    """The tests name Vulkan's variants only to save a software driver time."""
    words = [re.sub(r"^vulkan(?=$|:)", "hip", str(word)) for word in command]
    while "--kernel" in words and not keeps_variants:
        del words[words.index("--kernel") : words.index("--kernel") + 2]
    return words


@pytest.fixture
def hip_log(radeon, monkeypatch, tmp_path_factory):
    """Keeps a test's dispatches apart from Vulkan's, and fails it unless there are some and all are HIP's."""
    log = tmp_path_factory.mktemp("hip") / "dispatches"
    monkeypatch.setenv("RADEON_EMULATOR_LOG", str(log))
    monkeypatch.setenv("VK_DRIVER_FILES", os.devnull)
    yield log
    assert log.exists() and log.read_text(), "the test ran no HIP kernel"


@pytest.fixture(autouse=True)
def chosen_api(request, chosen_gpu, monkeypatch):
    if getattr(request, "param", None) != "hip":
        return
    request.getfixturevalue("hip_log")
    start = subprocess.Popen.__init__

    def start_through_hip(process, command, *arguments, **options):
        if isinstance(command, list) and Path(command[0]).parent == ROOT / "build":
            command = through_hip(command, keeps_variants="every_way" in request.node.name)
        start(process, command, *arguments, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", start_through_hip)


@pytest.fixture
def radeon(chosen_gpu):
    return chosen_gpu
