"""The emulator's heaps follow the kernel's rules, and show through its files."""

import ast
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from launch import ROOT

MIB = 1 << 20


@contextmanager
def client(machine, *options):
    program = [sys.executable, "-S", Path(__file__).with_name("amdgpu_client.py")]
    command = [ROOT / "dev", "radeon", "--machine", machine, "--work", "none", *options, *program]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(expression):
            print(expression, file=process.stdin, flush=True)
            return ast.literal_eval(process.stdout.readline())

        yield ask


def test_another_program_pushes_out_the_oldest_buffers(tmp_path):
    with client(tmp_path, "--vram", "1G", "--gtt", "2G", "gfx1100") as ask:
        assert ask("create(300, VRAM | GTT), create(200, VRAM), create(400, VRAM)") == ("ok",) * 3
        assert ask("places()") == [900, 0, 0]
        (tmp_path / "other_vram").write_text(str(500 * MIB))
        # The first buffer may lie in GTT, so it does not count as evicted.
        assert ask("places(), sysfs('mem_info_vram_used')") == ([400, 500, 200], 900)
        (tmp_path / "other_vram").write_text("0")
        assert ask("places(), submit(), places()") == ([400, 500, 200], "ok", [600, 300, 0])


def test_programs_on_one_machine_share_its_card(tmp_path):
    card = ("--vram", "1G", "gfx1201")
    with client(tmp_path, *card) as first, client(tmp_path, *card) as second:
        assert first("create(800, VRAM)") == second("create(300, VRAM | GTT)") == "ok"
        assert second("places()") == [0, 300, 0]
        descriptor = first("f'/proc/{os.getpid()}/fdinfo/{gpu}'")
        assert second(f"mebibytes('{descriptor}', 'amd-requested-vram')") == [800]


def test_an_overdraft_fails_at_the_submission(tmp_path):
    with client(tmp_path, "--ram", "32G", "gfx1151") as ask:
        assert ask("sysfs('mem_info_gtt_total'), create(17000, GTT)") == (16384, "ENOMEM")
        assert ask("create(10000, GTT), submit()") == ("ok", "ok")
        assert ask("mebibytes('/proc/meminfo', 'MemTotal', 'MemAvailable')") == [32768, 30720 - 10000]
        assert ask("create(10000, GTT), submit()") == ("ok", "ENOMEM")
