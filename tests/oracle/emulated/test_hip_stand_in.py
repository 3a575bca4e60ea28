"""The stand-in for HIP's runtime runs a right program, and stops or refuses each kind of wrong one."""

import ast
import functools
import subprocess
import sys
from pathlib import Path

import pytest
from chips import CHIPS
from counts import read_log
from machine import PCI_ADDRESS
from machine_code import run_on_host

HERE = Path(__file__).parent
FAULT_STATUS = 70
COUNTING = list(range(64))
REVERSED = COUNTING[::-1]
FORK = "begin_capture(); order(first, second); launch('reverse', b, a, second);"
on_one_chip = pytest.mark.only_on("gfx1100")


@pytest.fixture(scope="session")
def code_object(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")

    @functools.cache
    def compiled(gpu):
        target = ["-x", "hip", f"--offload-arch={gpu}", "--offload-device-only", "--no-gpu-bundle-output"]
        options = ["--no-default-config", "-nogpulib", "-nogpuinc", "-mcode-object-version=5", "-O2"]
        run_on_host(folder, "clang-22", *target, *options, HERE / "stand_in.hip", "-o", gpu)
        return folder / gpu

    return compiled


@pytest.fixture
def client(radeon, code_object, monkeypatch, tmp_path):
    monkeypatch.setenv("RADEON_EMULATOR_LOG", str(tmp_path / "log"))

    def run(statements, gpu=radeon.gpu):
        command = [sys.executable, "-S", HERE / "hip_client.py", code_object(gpu), statements]
        return subprocess.run(command, capture_output=True, text=True)

    return run


def printed(done):
    assert done.returncode == 0, done.stderr
    return [ast.literal_eval(line) for line in done.stdout.splitlines()]


def test_kernels_run_and_are_logged_by_name(radeon, client, tmp_path):
    statements = "launch('reverse', b, a); show(b); launch('square_in_scratch', c, a, size=16); show(c);"
    statements += "print((text_of('DeviceGetName'), text_of('DeviceGetPCIBusId'))); close(a, b, c)"
    card = (CHIPS[radeon.gpu].name, PCI_ADDRESS)
    assert printed(client(statements)) == [REVERSED, [i * i for i in COUNTING], card]
    assert [dispatch.kernel for dispatch in read_log(tmp_path / "log")] == ["reverse", "square_in_scratch"]


def test_workgroups_know_their_ids(client):
    assert printed(client("launch('number_groups', b, a, groups=WORDS, threads=1); show(b)")) == [COUNTING]


@on_one_chip
def test_an_event_orders_two_streams(client):
    statements = "launch('reverse', b, a, second); order(second, first); launch('reverse', c, b); show(c)"
    assert printed(client(statements)) == [COUNTING]


@on_one_chip
def test_a_graph_with_two_branches_runs_at_each_launch(client):
    statements = FORK + "order(second, first); launch('square_in_scratch', a, b); graph = end_capture(); show(a);"
    statements += "hip('MemsetD32Async', a, 3, c_size_t(WORDS), first); hip('GraphLaunch', graph, first); show(a)"
    assert printed(client(statements)) == [COUNTING, [3 * i for i in COUNTING]]


@on_one_chip
def test_work_runs_only_once_the_host_waits(client):
    statements = "launch('reverse', pinned, a); print(words_at(pinned)); hip('EventRecord', event, first);"
    statements += "print([runtime.hipEventQuery(event) for _ in range(2)]); print(words_at(pinned))"
    assert printed(client(statements)) == [[0xFFFFFFFF] * 64, [600, 0], REVERSED]


@on_one_chip
def test_memory_is_the_machines_and_does_not_spill(radeon, client):
    statements = "before = free_mebibytes(); made('Malloc', c_size_t(300 << 20)); print(before - free_mebibytes());"
    done = client(statements + "made('Malloc', c_size_t(free_mebibytes() + 1 << 20))")
    assert (done.stdout, done.stderr) == ("300\n", "Malloc gives 2\n")


@on_one_chip
@pytest.mark.parametrize(
    ("statements", "cause"),
    [
        ("launch('reverse', b, a, second); launch('reverse', c, b); show(c)", "barrier: a dispatch reads what reverse"),
        ("launch('reverse', b, a, second); show(b)", "barrier: a dispatch reads what reverse"),
        (
            FORK + "launch('reverse', c, b); order(second, first); hip('GraphLaunch', end_capture(), first); show(c)",
            "barrier: a dispatch reads what reverse",
        ),
        ("hip('Free', a); launch('reverse', b, a); show(b)", "page fault"),
        ("show(c_void_p(a.value + 4))", "page fault: a copy of 256 bytes"),
        ("hip('Free', a); hip('Free', a)", "memory is freed twice"),
        ("hip('EventDestroy', event); order(first, second)", "a handle of an event is invalid"),
        ("launch('reverse', b, a); hip('ModuleUnload', module); show(b)", "a handle of a kernel is invalid"),
        ("close(a, b)", "leak: the program destroyed its streams, but not 1 of its device buffers"),
    ],
)
def test_a_fault_stops_the_run(client, statements, cause):
    done = client(statements)
    assert done.returncode == FAULT_STATUS and f"emulator: {cause}" in done.stderr, done.stderr


@on_one_chip
@pytest.mark.parametrize(
    ("statements", "refusal"),
    [
        ("launch('reverse', b, a, groups=0)", "ModuleLaunchKernel gives 1"),
        ("launch('reverse', b, a, threads=65)", "ModuleLaunchKernel gives 719"),
        ("launch('reverse', b, a, shared=65537)", "ModuleLaunchKernel gives 1"),
        ("launch('reverse', b, a, size=24)", "ModuleLaunchKernel gives 1"),
        ("launch('absent', b, a)", "ModuleGetFunction gives 500"),
        ("begin_capture(); made('Malloc', BYTES)", "Malloc gives 900"),
        ("begin_capture(); runtime.hipStreamSynchronize(first); end_capture()", "StreamEndCapture gives 901"),
        (FORK + "end_capture()", "StreamEndCapture gives 904"),
        (FORK + "hip('EventSynchronize', event)", "EventSynchronize gives 907"),
    ],
)
def test_a_wrong_call_is_refused(client, statements, refusal):
    assert client(statements).stderr.endswith(f"{refusal}\n")


@on_one_chip
def test_code_for_another_chip_is_refused(radeon, client):
    done = client("", "gfx1030" if radeon.gpu != "gfx1030" else "gfx1100")
    assert done.stderr.endswith("ModuleLoadData gives 209\n")


@on_one_chip
def test_the_host_cannot_read_device_memory(client):
    assert client("words_at(a)").returncode == -11
