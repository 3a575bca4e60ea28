"""Ridge against AMD's real headers and runtimes, as Debian has them. No GPU is needed."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from debian import hip_headers, hip_runtime, mesa_libraries
from hybrid_model import write_hybrid
from launch import ROOT

CHECKS = Path(__file__).with_name("hip_declarations.cc")
API = Path("backend/hip/runtime/api.h")


def objections(sources):
    command = [os.environ["CXX"], "-std=c++20", "-fsyntax-only", "-isystem", hip_headers(), "-I", sources, CHECKS]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode != 0) == bool(done.stderr), done.stderr
    return done.stderr


def test_our_declarations_are_amds():
    assert objections(ROOT / "src") == ""


def test_wrong_declarations_are_found(tmp_path):
    text = (ROOT / "src" / API).read_text()
    changes = {"NotReady = 600": "NotReady = 601", "hipMalloc, void**, size_t": "hipMalloc, void**, int"}
    for right, wrong in (changes | {"int integrated": "short integrated"}).items():
        text = text.replace(right, wrong)
    (tmp_path / API).parent.mkdir(parents=True)
    (tmp_path / API).write_text(text)
    found = objections(tmp_path)
    assert all(check in found for check in ("SAME_CALL", "SAME_VALUE(Status::NotReady", "SAME_FIELD(integrated"))


def test_every_constant_and_field_is_compared():
    text = (ROOT / "src" / API).read_text()
    names = re.findall(r"constexpr \w+ (\w+) =", text)
    for kind, body in re.findall(r"enum class (\w+).*?\{(.*?)\}", text, re.S):
        names += [f"{kind}::{name}" for name in re.findall(r"(\w+) =", body)]
    names += re.findall(r" (?!unused)(\w+);", re.search(r"DeviceProperties \{(.*?)\}", text, re.S)[1])
    assert sorted(names) == sorted(re.findall(r"^SAME_(?:VALUE|FIELD)\(([\w:]+),", CHECKS.read_text(), re.M))


def stand_in_for_compiler(runtime, folder):
    """Version 5 links to a compiler of 100 MB, which it calls only with a GPU."""
    symbols = subprocess.check_output(["nm", "-Du", runtime / "libamdhip64.so.5"], text=True)
    source = "".join(f'extern "C" void {name}() {{}}' for name in re.findall(r" (amd_comgr_\w+)", symbols))
    command = [os.environ["CXX"], "-shared", "-fPIC", "-xc++", "-", "-o", folder / "libamd_comgr.so.2"]
    subprocess.run(command, input=source, text=True, check=True)


@pytest.fixture
def run_on_hip(tmp_path):
    return ["run", write_hybrid(tmp_path / "model.gguf"), "a", "--device", "hip"]


@pytest.mark.skipif(Path("/dev/kfd").exists() or Path("/opt/rocm").exists(), reason="this machine has its own ROCm")
@pytest.mark.parametrize(
    ("version", "cause"),
    [(6, "the HIP runtime finds no GPU (no ROCm-capable device is detected)"), (5, "the HIP runtime has version 5.7")],
)
def test_a_real_runtime_that_is_of_no_use_gives_one_line(ridge, run_on_hip, tmp_path, version, cause):
    runtime, glibc = hip_runtime(version), mesa_libraries("newest")
    if version == 5:
        stand_in_for_compiler(runtime, tmp_path)
    libraries = f"{runtime}:{glibc}:{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    loader = type(ridge)(tmp_path, glibc / "ld-linux-x86-64.so.2")
    assert cause in loader.refusal("--inhibit-rpath", "", "--library-path", libraries, ridge.path, *run_on_hip)


@pytest.mark.only_on("gfx1030")
def test_a_chip_without_code_gives_one_line(radeon, ridge, run_on_hip):
    line = ridge.refusal(*run_on_hip, env={"RADEON_EMULATOR_CHIP": "gfx1010", "RADEON_EMULATOR_WORK": "none"})
    assert "no HIP code for gfx1010" in line
