"""Prints the folder of the static libraries for Windows, or of Wine, which it first makes from Debian's packages.

./dev runs it, with both toolchains on the PATH. Usage: provide.py libraries TOOLCHAIN | provide.py wine
"""

import hashlib
import shutil
import sys
from pathlib import Path

from debian import CACHE, LIBRARIES, download, made_once, output_of, unpack_sources

ROOT = Path(__file__).resolve().parents[2]
RECIPE = ROOT / "tools/windows/libraries"
TOOLCHAIN_FILE = ROOT / "cmake/windows_toolchain.cmake"
FOLDER = CACHE.parent / "windows"
SUITE = "trixie"
SOURCE_PACKAGES = "giflib googletest libjpeg-turbo libpng1.6 libwebp libzstd mbedtls pcre2 zlib"
# These have no compiled part, so they are taken from the toolchain for Linux.
HEADERS = "CLI httplib.h hwy nlohmann toml++ utf8 utf8.h vk_video vma vulkan xxhash.h"
CMAKE_PACKAGES = "CLI11 nlohmann_json"


def libraries(toolchain: Path) -> Path:
    def build(prefix: Path, scratch: Path) -> None:
        sources = unpack_sources(SUITE, SOURCE_PACKAGES.split(), scratch)
        options = ["-GNinja", f"--toolchain={TOOLCHAIN_FILE}", f"-DSOURCES={sources}", "-DCMAKE_C_FLAGS_RELEASE=-O2"]
        output_of("cmake", "-S", RECIPE, "-B", scratch / "build", "-DCMAKE_BUILD_TYPE=Release", *options)
        output_of("cmake", "--build", scratch / "build")
        output_of("cmake", "--install", scratch / "build", "--prefix", prefix)
        for name in HEADERS.split():
            (prefix / "include" / name).symlink_to(toolchain / "include" / name)
        for name in CMAKE_PACKAGES.split():
            shutil.copytree(toolchain / "share/cmake" / name, prefix / "share/cmake" / name)

    inputs = f"{toolchain} {HEADERS} {CMAKE_PACKAGES} {(RECIPE / 'CMakeLists.txt').read_text()}"
    return made_once(FOLDER / f"libraries-{hashlib.sha256(inputs.encode()).hexdigest()[:12]}", build)


def wine() -> Path:
    """The folder of wine64 and wineserver."""
    final = FOLDER / f"wine-{SUITE}"

    def unpack(root: Path, scratch: Path) -> None:
        for package in download(SUITE, ["wine64"], scratch):
            output_of("dpkg-deb", "--extract", package, root)
        # It needs its own suite's C library, which may be newer than the system's.
        interpreter = ["--set-interpreter", str(final / LIBRARIES / "ld-linux-x86-64.so.2")]
        for name in ("wine64", "wineserver64"):
            program = root / "usr/lib/wine" / name
            output_of("patchelf", *interpreter, "--force-rpath", "--set-rpath", final / LIBRARIES, program)
        (root / "usr/lib/wine/wineserver64").replace(root / "usr/lib/wine/wineserver")
        (root / "usr/share/wine/wine").symlink_to(".")
        # Debian's installer would add this DLL, marked as one of Wine's own. Vulkan's does not load without it.
        zlib = bytearray((root / "usr/x86_64-w64-mingw32/lib/zlib1.dll").read_bytes())
        mark = b"Wine builtin DLL\0"
        zlib[64 : 64 + len(mark)] = mark
        (root / LIBRARIES / "wine/x86_64-windows/zlib1.dll").write_bytes(zlib)

    return made_once(final, unpack) / "usr/lib/wine"


if __name__ == "__main__":
    print(wine() if sys.argv[1] == "wine" else libraries(Path(sys.argv[2])))
