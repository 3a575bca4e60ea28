#!/usr/bin/env python3
"""Starts a program of Debian's llama.cpp: ./dev radeon GPU tools/emulator/llama.py llama-bench -m MODEL"""

import os
import sys

from debian import LIBRARIES, llama_cpp

if __name__ == "__main__":
    loader = os.environ.get("RADEON_EMULATOR_LOADER")
    if loader is None or len(sys.argv) < 2:
        sys.exit(__doc__)
    root = llama_cpp()
    programs = [folder / sys.argv[1] for folder in (root / "usr/bin", root / "usr/libexec/x86_64-linux-gnu/ggml")]
    program = next((path for path in programs if path.exists()), None)
    if program is None:
        sys.exit(f"emulator: llama.cpp has no {sys.argv[1]}; name one such as llama-bench or test-backend-ops")
    arguments = [os.path.abspath(word) if os.path.isfile(word) else word for word in sys.argv[2:]]
    # It needs the newer glibc from the start, and finds its back ends in the current folder.
    libraries = root / LIBRARIES
    os.chdir(libraries / "ggml/backends0")
    search_path = f"{libraries}:{libraries}/ggml:{libraries}/llama"
    os.execv(loader, [loader, "--library-path", search_path, str(program), *arguments])
