"""The pytest plugin behind ./dev test-radeons, which runs this folder's tests and some of its parent's on each chip.

Within a test that has the `radeon` fixture, every program that is started runs on that emulated GPU. The parent's
tests of Vulkan also run through HIP.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
from borrowing import BORROWED, BORROWED_FOR_HIP, skip_tuning, start_through_hip
from chips import CHIPS
from launch import Run, on_radeon
from machine import Memory, write_machine

HERE = Path(__file__).parent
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
    skip_tuning(request, monkeypatch)
    return Radeon(run.gpu, run.mesa, run.log)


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
    start_through_hip(request, monkeypatch)


@pytest.fixture
def radeon(chosen_gpu):
    return chosen_gpu
