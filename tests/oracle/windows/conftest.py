"""Fixtures for the tests of ridge.exe, which `./dev test-windows` runs."""

import pytest
from api_cases import SCRIPTS
from serving import STRICT_XML, write_reciter
from wine import Windows


@pytest.fixture(scope="session")
def ridge(tmp_path_factory):
    windows = Windows(tmp_path_factory.getbasetemp())
    yield windows
    windows.shut_down()


@pytest.fixture(scope="session")
def reciter(tmp_path_factory):
    return write_reciter(tmp_path_factory.mktemp("мои модели") / "reciter.gguf", SCRIPTS, STRICT_XML.read_text())
