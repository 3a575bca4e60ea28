"""Times the prefill of two files of one model, such as its Q4_K and its MQ4, in every KV mode.

Usage: ./dev python tools/compare_prefill.py FIRST SECOND [-p LENGTHS] [flags for `ridge bench`]
Exits with 1 if SECOND is anywhere slower by more than the two intervals allow.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

RIDGE = Path(__file__).resolve().parents[1] / "build" / "ridge"
KV_MODES = ("f16", "q8", "asym4", "asym3", "asym2")


def bench(model: str, flags: list[str]) -> list[dict[str, Any]]:
    done = subprocess.run([RIDGE, "bench", model, "-n", "0", "--json", *flags], stdout=subprocess.PIPE, check=True)
    results: list[dict[str, Any]] = json.loads(done.stdout)
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs=2, metavar="MODEL")
    parser.add_argument("-p", default="256,512,1024,2048", metavar="LENGTHS")
    given, flags = parser.parse_known_args()
    any_slower = False
    for mode in KV_MODES:
        runs = [bench(model, ["-p", given.p, "--kv", mode, *flags]) for model in given.models]
        for first, second in zip(*runs, strict=True):
            slower = second["interval"][1] < first["interval"][0]
            any_slower |= slower
            a, b = first["tokens_per_second"], second["tokens_per_second"]
            print(f"{mode:6}{first['test']:7}{a:9.0f}{b:9.0f}{b / a:7.3f}{'  slower' if slower else ''}", flush=True)
    return int(any_slower)


if __name__ == "__main__":
    sys.exit(main())
