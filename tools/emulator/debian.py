"""Unpacks Debian's packages from this machine's mirror into the user's cache; nothing is installed."""

import fcntl
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ridge", "emulator")
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
LIBRARIES = "usr/lib/x86_64-linux-gnu"
SUITES = {"25.0": "trixie", "newest": "sid"}
HIP_SUITE = "forky"
# Neither the toolchain's libraries nor the emulator's must reach apt.
CLEAN_ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("LD_")}


def made_once(folder: Path, make: Callable[[Path, Path], None]) -> Path:
    """Unless the folder exists, has make(result, scratch) fill it. Other processes wait, and never see half of it."""
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            print(f"dev: setting up {folder} (once)", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                result = Path(scratch, "result")
                result.mkdir()
                make(result, Path(scratch))
                result.rename(folder)
    return folder


def output_of(*command: str | Path, folder: Path | None = None) -> str:
    done = subprocess.run(command, check=False, stdout=subprocess.PIPE, text=True, env=CLEAN_ENVIRONMENT, cwd=folder)
    if done.returncode != 0:
        print(done.stdout, file=sys.stderr)
    done.check_returncode()
    return done.stdout


def debian_mirror() -> str:
    if shutil.which("apt-get") is None or not Path(KEYRING).exists():
        sys.exit("dev: this needs Debian's packages; run it on Debian, or in its container image")
    release = platform.freedesktop_os_release().get("VERSION_CODENAME")
    for line in output_of("apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)").split(
        "\n"
    ):
        if line.startswith(f"{release} "):
            return line.split()[1]
    sys.exit(f"dev: apt has no source for {release}; add a Debian mirror to its sources")


def private_apt(kind: str, suite: str, work: Path) -> list[str | Path]:
    """The command for an apt that sees an empty system, and one suite's packages of the kind `deb` or `deb-src`."""
    for folder in ("lists/partial", "archives/partial", "empty"):
        (work / folder).mkdir(parents=True)
    (work / "status").touch()
    (work / "sources.list").write_text(f"{kind} [arch=amd64 signed-by={KEYRING}] {debian_mirror()} {suite} main\n")
    settings = {
        "Dir::State": work,
        "Dir::State::status": work / "status",
        "Dir::Cache": work,
        "Dir::Etc::SourceList": work / "sources.list",
        "Dir::Etc::SourceParts": work / "empty",
        "Dir::Etc::PreferencesParts": work / "empty",
        "APT::Install-Recommends": "false",
        "APT::Sandbox::User": "root",
    }
    # The system's hooks would act on the system's own caches.
    lines = ["#clear APT::Update;", "#clear DPkg;", *(f'{name} "{value}";' for name, value in settings.items())]
    (work / "apt.conf").write_text("\n".join(lines) + "\n")
    apt: list[str | Path] = ["apt-get", "-qq", "-c", work / "apt.conf"]
    output_of(*apt, "update", "--error-on=any")
    return apt


def download(suite: str, packages: list[str], work: Path) -> list[Path]:
    """The packages and all that they depend on."""
    output_of(*private_apt("deb", suite, work), "install", "--download-only", *packages)
    return sorted((work / "archives").glob("*.deb"))


def unpack_sources(suite: str, packages: list[str], work: Path) -> Path:
    """A folder that holds each source package under its name, with Debian's patches applied."""
    output_of(*private_apt("deb-src", suite, work), "source", "--download-only", *packages, folder=work)
    (work / "sources").mkdir()
    for name in packages:
        [description] = work.glob(f"{name}_*.dsc")
        output_of("dpkg-source", "--no-check", "--extract", description, work / "sources" / name)  # apt has checked it
    return work / "sources"


def unpacked(name: str, suite: str, packages: list[str]) -> Path:
    def unpack(root: Path, scratch: Path) -> None:
        for package in download(suite, packages, scratch):
            output_of("dpkg-deb", "--extract", package, root)
        for driver in (root / LIBRARIES).glob("libvulkan_*.so"):
            if driver.name != "libvulkan_radeon.so":
                driver.unlink()

    return made_once(CACHE / name, unpack)


def mesa_libraries(version: str) -> Path:
    """The folder of RADV, of Mesa's stand-in for the kernel's device, and of all that they need."""
    packages = ["mesa-vulkan-drivers", "mesa-drm-shim", "libvulkan1"]
    return unpacked(f"mesa-{version}", SUITES[version], packages) / LIBRARIES


def unpacked_alone(name: str, suite: str, packages: list[str]) -> Path:
    """Without what they depend on."""

    def unpack(root: Path, scratch: Path) -> None:
        output_of(*private_apt("deb", suite, scratch), "download", *packages, folder=scratch)
        for package in scratch.glob("*.deb"):
            output_of("dpkg-deb", "--extract", package, root)

    return made_once(CACHE / name, unpack)


def hip_headers() -> Path:
    return unpacked_alone("hip-headers", HIP_SUITE, ["libamdhip64-dev"]) / "usr/include"


def hip_runtime(version: int) -> Path:
    """The folder of AMD's real runtime, without the compiler that it would need only with a GPU."""
    suite, more = {5: ("trixie", ["libhsakmt1"]), 6: (HIP_SUITE, [])}[version]
    packages = [f"libamdhip64-{version}", "libhsa-runtime64-1", "libnuma1", *more]
    return unpacked_alone(f"hip-runtime-{version}", suite, packages) / LIBRARIES


def llama_cpp() -> Path:
    """The root of llama.cpp with its Vulkan back end, its tools and its tests."""
    return unpacked("llama.cpp", SUITES["newest"], ["llama.cpp-tools", "llama.cpp-tests", "libggml0-backend-vulkan"])


def forget_newest() -> None:
    """llama.cpp goes too, since it runs on the newest Mesa's glibc."""
    for name in ("mesa-newest", "llama.cpp"):
        shutil.rmtree(CACHE / name, ignore_errors=True)
