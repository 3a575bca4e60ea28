"""Another engine's kernels give its own CPU's results, which tests the emulator against code that we did not write."""

import os
import re
import subprocess

from debian import LIBRARIES, llama_cpp

FEW_TYPES = "f16|q4_K|q8_0"


def test_small_products(radeon, pytestconfig):
    root = llama_cpp()
    libraries = root / LIBRARIES
    types = r"\w+" if pytestconfig.option.all else FEW_TYPES
    shapes = rf"type_a=({types}),type_b=f32,m=16,n=(1|9),k=256,bs=\[1,1\],nr=\[1,1\]"
    program = root / "usr/libexec/x86_64-linux-gnu/ggml/test-backend-ops"
    # It needs the newer glibc from the start, and finds its back ends in the current folder.
    folders = f"{libraries}:{libraries}/ggml:{libraries}/llama"
    command = [os.environ["RADEON_EMULATOR_LOADER"], "--library-path", folders, program]
    command += ["-b", "Vulkan0", "-o", "MUL_MAT", "-p", shapes]
    done = subprocess.run(command, cwd=libraries / "ggml/backends0", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    passed, tried = re.search(r"(\d+)/(\d+) tests passed", done.stdout).groups()
    assert int(passed) == int(tried) >= 6
