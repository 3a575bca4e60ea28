"""Builds the emulator, and gives the command line and the environment that put a program on it."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from chips import CHIPS
from debian import CACHE, hip_headers, made_once, mesa_libraries

SOURCES = Path(__file__).resolve().parent
ROOT = SOURCES.parents[1]
SHADERS = ROOT / "build/src/backend/vulkan"


@dataclass
class Run:
    gpu: str
    machine: Path
    mesa: str = "newest"
    work: str = "all"
    log: Path | None = None
    tolerated: list[str] = field(default_factory=list)


def built_emulator() -> Path:
    """The folder of its libraries, which are built for this machine's processor."""
    sources = sorted(path for path in SOURCES.rglob("*") if path.suffix in (".cpp", ".h", ".txt"))
    with Path("/proc/cpuinfo").open() as lines:
        features = next(line for line in lines if line.startswith("flags"))
    if not {"avx2", "bmi2", "f16c", "fma"} <= set(features.split()):
        sys.exit("emulator: this processor lacks AVX2; use a newer machine")
    key = hashlib.sha256(features.encode() + b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]

    def build(result: Path, scratch: Path) -> None:
        folders = [f"-DCMAKE_{kind}_OUTPUT_DIRECTORY={result}" for kind in ("LIBRARY", "RUNTIME")]
        configure = ["-S", str(SOURCES), "-B", str(scratch), "-G", "Ninja", "-DCMAKE_CXX_FLAGS=-O1", *folders]
        configure.append(f"-DHIP_HEADERS={hip_headers()}")
        if shutil.which("ccache"):
            configure.append("-DCMAKE_CXX_COMPILER_LAUNCHER=ccache")
        for arguments in (configure, ["--build", str(scratch), "--parallel", str(len(os.sched_getaffinity(0)))]):
            done = subprocess.run(["cmake", *arguments], capture_output=True, text=True, check=False)
            if done.returncode != 0:
                sys.exit(f"{done.stdout}{done.stderr}emulator: the build failed")
        driver = {"library_path": "./libradeon_emulator.so", "api_version": "1.4.0"}
        (result / "driver.json").write_text(json.dumps({"file_format_version": "1.0.0", "ICD": driver}))

    return made_once(CACHE / f"build-{key}", build)


def on_radeon(run: Run, command: list[str]) -> tuple[list[str], dict[str, str]]:
    """The older Mesa also runs on the newest glibc, and with the newest stand-in for the kernel, which knows RDNA4."""
    emulator, newest, mesa = built_emulator(), mesa_libraries("newest"), mesa_libraries(run.mesa)
    loader = newest / "ld-linux-x86-64.so.2"
    settings = {
        "CHIP": run.gpu,
        "NAME": CHIPS[run.gpu].name,
        "PROCESSORS": CHIPS[run.gpu].processors,
        "MACHINE": run.machine.resolve(),
        "WORK": run.work,
        "LOG": run.log.resolve() if run.log else "",
        "TOLERATE": ",".join(run.tolerated),
        "LOADER": loader,
        "LIBRARIES": f"{newest}:{mesa}",
        "PRELOAD": f"{emulator / 'libradeon_emulator.so'}:{newest / 'libamdgpu_noop_drm_shim.so'}",
        "DRIVER": mesa / "libvulkan_radeon.so",
        "LLVM": max(newest.glob("libLLVM.so.*")),
        "SHADERS": SHADERS,
    }
    environment = {
        "MESA_SHADER_CACHE_DIR": str(CACHE / "shaders"),
        **{name: value for name, value in os.environ.items() if not name.startswith("VK_")},
        **{f"RADEON_EMULATOR_{name}": str(value) for name, value in settings.items()},
        "LD_PRELOAD": str(emulator / "libradeon_entry.so"),
        "AMDGPU_GPU_ID": CHIPS[run.gpu].shim_name,
        "VK_DRIVER_FILES": str(emulator / "driver.json"),
        "VK_LOADER_LAYERS_DISABLE": "~implicit~",
        "MESA_VK_IGNORE_CONFORMANCE_WARNING": "true",
    }
    program = shutil.which(command[0])
    if program is None:
        sys.exit(f"emulator: there is no program {command[0]}; build it, or give its path")
    command = [os.path.abspath(program), *command[1:]]
    with Path(program).open("rb") as file:
        if file.read(4) != b"\x7fELF":
            return command, environment
    # The system's loader could not start a program that needs a newer glibc.
    libraries = ":".join(filter(None, [str(newest), os.environ.get("LD_LIBRARY_PATH")]))
    return [str(loader), "--library-path", libraries, *command], environment
