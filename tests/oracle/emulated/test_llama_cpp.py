"""Another engine's kernels give its own CPU's results, which tests the emulator against code that we did not write."""

import re
import subprocess
import sys

from launch import SOURCES

FEW_TYPES = "f16|q4_K|q8_0"


def test_small_products(radeon, pytestconfig):
    types = r"\w+" if pytestconfig.option.all else FEW_TYPES
    shapes = rf"type_a=({types}),type_b=f32,m=16,n=(1|9),k=256,bs=\[1,1\],nr=\[1,1\]"
    command = [sys.executable, SOURCES / "llama.py", "test-backend-ops", "-b", "Vulkan0", "-o", "MUL_MAT", "-p", shapes]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    passed, tried = re.search(r"(\d+)/(\d+) tests passed", done.stdout).groups()
    assert int(passed) == int(tried) >= 6
