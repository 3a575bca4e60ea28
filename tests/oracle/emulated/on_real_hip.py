"""A pytest plugin that runs the parent folder's tests of Vulkan through HIP, on a real GPU."""

import os
import re
from pathlib import Path

import pytest
from borrowing import BORROWED_FOR_HIP, skip_tuning, start_through_hip


def pytest_configure(config):
    if config.args_source != pytest.Config.ArgsSource.ARGS:
        config.args[:] = [str(Path(__file__).parents[1] / name) for name in BORROWED_FOR_HIP]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if re.search(BORROWED_FOR_HIP[item.path.name][1], item.name)]


@pytest.fixture(autouse=True)
def only_hip(request, monkeypatch):
    monkeypatch.setenv("VK_DRIVER_FILES", os.devnull)
    skip_tuning(request, monkeypatch)
    start_through_hip(request, monkeypatch)
