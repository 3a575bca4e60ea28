"""The HIP kernels' code objects, as LLVM's tools read them."""

import os
import subprocess
from collections import defaultdict

import pytest
import yaml
from launch import ROOT, built_emulator
from machine_code import run_on_host

GRID_BYTES = 16  # follow the params struct
ON_HOST = {"LD_PRELOAD": ""}


def output_of(*command):
    return subprocess.check_output(command, text=True, env=os.environ | ON_HOST)


@pytest.fixture(scope="module")
def params_bytes():
    """By module and kernel, as the host has them."""
    table = defaultdict(dict)
    for module, kernel, size in map(str.split, output_of(ROOT / "build/hip_kernels").splitlines()):
        table[module][kernel] = int(size)
    return table


@pytest.fixture
def modules(radeon):
    sources = (ROOT / "src/backend/hip/kernels").rglob("*.hip")
    return [ROOT / "build/src/backend/hip" / radeon.gpu / f"{source.stem}.co" for source in sources]


def metadata_of(module):
    notes = output_of("llvm-readelf", "--notes", module)
    return yaml.load(notes[notes.index("---") + 3 : notes.rindex("...")], yaml.CSafeLoader)


def faults_of(kernel, sizes):
    """The name of a form starts with that of its kernel."""
    names = [name for name in sizes if f"{kernel['.name']}_".startswith(f"{name}_")]
    if not names:
        return ["no row of the table names it"]
    size = sizes[max(names, key=len)] + GRID_BYTES
    found = kernel | {".args": [(each[".value_kind"], each[".offset"], each[".size"]) for each in kernel[".args"]]}
    wanted = {".args": [("by_value", 0, size)], ".kernarg_segment_size": size, ".wavefront_size": 32}
    wanted |= dict.fromkeys([".private_segment_fixed_size", ".sgpr_spill_count", ".vgpr_spill_count"], 0)
    wanted[".uses_dynamic_stack"] = False
    return [f"{key} is {found[key]}, not {value}" for key, value in wanted.items() if found[key] != value]


def test_each_kernel_takes_the_hosts_argument_and_spills_nothing(radeon, modules, params_bytes):
    assert {module.stem for module in modules} == params_bytes.keys()
    faults = []
    for module in modules:
        metadata = metadata_of(module)
        assert metadata["amdhsa.target"] == f"amdgcn-amd-amdhsa--{radeon.gpu}"
        assert metadata["amdhsa.version"] == [1, 2]  # that of version 5, the newest that ROCm 6.0 loads
        for kernel in metadata["amdhsa.kernels"]:
            faults += [f"{kernel['.name']}: {fault}" for fault in faults_of(kernel, params_bytes[module.stem])]
    assert not faults, "\n".join(faults)


def test_the_emulator_knows_every_instruction(modules, tmp_path):
    """Also in the kernels that the usual share does not run."""
    code = b""
    for module in modules:
        run_on_host(tmp_path, "llvm-objcopy", "-O", "binary", "-j", ".text", module, "text")
        code += (tmp_path / "text").read_bytes()
    assert code
    (tmp_path / "code").write_bytes(code)
    done = subprocess.run([built_emulator() / "decode", tmp_path / "code"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
