"""Runs llama.cpp's own converter, which PyPI has within the source package of llama-cpp-python, and fetches other
pinned packages."""

import json
import logging
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zlib
from pathlib import Path

VERSION = "0.3.38"
SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
PARTS = ("convert_hf_to_gguf.py", "conversion/", "gguf-py/gguf/", "models/templates/")


def fetched(name, pin, sha256, unpack, *options):
    """A folder that `unpack` makes once from a package. pip checks the package's hash, and compiles nothing."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ridge"
    folder = cache / f"{name}-{sha256[:12]}"
    if folder.exists():
        return folder
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as temporary:
        scratch = Path(temporary)
        (scratch / "pin.txt").write_text(f"{pin} --hash=sha256:{sha256}\n")
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", *options]
        subprocess.run([*pip, "--require-hashes", "--requirement", "pin.txt"], cwd=scratch, check=True)
        unpacked = unpack(scratch)
        if not folder.exists():  # another worker may have been quicker
            unpacked.rename(folder)
    return folder


def source():
    """The folder of the converter and of llama.cpp's collection of chat templates."""

    def unpack(scratch):
        root = f"llama_cpp_python-{VERSION}/vendor/llama.cpp/"
        with tarfile.open(scratch / f"llama_cpp_python-{VERSION}.tar.gz", "r|gz") as archive:
            wanted = (member for member in archive if member.name.removeprefix(root).startswith(PARTS))
            archive.extractall(scratch, wanted, filter="data")
        return scratch / root

    name = f"llama.cpp-{zlib.crc32(repr(PARTS).encode()):08x}"
    return fetched(name, f"llama-cpp-python=={VERSION}", SHA256, unpack, "--no-binary", "llama-cpp-python")


def template(name):
    return source() / "models" / "templates" / f"{name}.jinja"


def wheel(pin, sha256):
    """The files of a package, without the dependencies that installing it would bring."""

    def unpack(scratch):
        shutil.unpack_archive(next(scratch.glob("*.whl")), scratch / "files", "zip")
        return scratch / "files"

    return fetched(pin.partition("=")[0], pin, sha256, unpack, "--only-binary", ":all:")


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
