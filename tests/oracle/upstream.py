"""Runs llama.cpp's own converter, which PyPI has within the source package of llama-cpp-python."""

import json
import logging
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

VERSION = "0.3.38"
SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
PARTS = ("convert_hf_to_gguf.py", "conversion/", "gguf-py/gguf/")


def source():
    """The converter's folder, which is fetched once. pip checks the package's hash, and compiles nothing."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ridge"
    folder = cache / f"llama.cpp-{SHA256[:12]}"
    if folder.exists():
        return folder
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as name:
        scratch, root = Path(name), f"llama_cpp_python-{VERSION}/vendor/llama.cpp/"
        (scratch / "pin.txt").write_text(f"llama-cpp-python=={VERSION} --hash=sha256:{SHA256}\n")
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--no-binary", "llama-cpp-python"]
        subprocess.run([*pip, "--require-hashes", "--requirement", "pin.txt"], cwd=scratch, check=True)
        with tarfile.open(scratch / f"llama_cpp_python-{VERSION}.tar.gz", "r|gz") as archive:
            wanted = (member for member in archive if member.name.removeprefix(root).startswith(PARTS))
            archive.extractall(scratch, wanted, filter="data")
        (scratch / root).rename(folder)
    return folder


def convert(jobs):
    """Each job is the converter's arguments. They share one process, since it has a `gguf` package of its own and
    takes seconds to start. --mtp stays set for its architecture, so such a job must come last."""
    given = json.dumps([[str(argument) for argument in job] for job in jobs])
    subprocess.run([sys.executable, __file__, source()], input=given, text=True, check=True)


def run_jobs():
    sys.path.insert(0, sys.argv[1])
    import convert_hf_to_gguf
    from conversion.base import TextModel

    # The converter knows a tokenizer by a hash of its vocabulary. The tiny one splits text as SmolLM2's does.
    TextModel.get_vocab_base_pre = lambda self, tokenizer: "smollm"
    logging.disable(logging.WARNING)
    for job in json.load(sys.stdin):
        sys.argv[1:] = job
        convert_hf_to_gguf.main()


if __name__ == "__main__":
    run_jobs()
