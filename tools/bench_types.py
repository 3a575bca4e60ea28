#!/usr/bin/env python3
"""Measures one model in several weight types on a GPU, beside llama.cpp, prints a table, and checks the targets.

    tools/bench_types.py build/ridge PATH/llama-bench BASELINE.gguf OTHER.gguf... [--vram 8G] [--no-tune]

Every file must beat llama.cpp in pp2048 and tg128. None under 5.5 bits a weight may read a prompt at less than 0.8
times the baseline's speed. A decoded token may read at most 1.03 times the file's bytes, less the embeddings; it reads
each weight on the device once. Exits with 1 if a target is missed. Needs only the standard library.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from bench_llama_cpp import Suite, peer_speeds, ridge_speeds

PROMPT, DECODE = ("pp2048", 0), ("tg128", 0)
FEW_BITS, LEAST_SHARE, MOST_BYTES = 5.5, 0.8, 1.03


def inspect(given: argparse.Namespace, *flags: str) -> Any:
    return json.loads(subprocess.check_output([given.ridge, "inspect", given.model, "--json", *flags]))


def bits_and_bytes(given: argparse.Namespace) -> tuple[float, float]:
    """The bits a weight, and the bytes that a token reads as a multiple of the file's."""
    sizes = {tensor["name"]: tensor["bytes"] for tensor in inspect(given, "--tensors")["tensors"]}
    embeddings = sizes["token_embd.weight"] if "output.weight" in sizes else 0
    # Exact arithmetic keeps nothing beside the weights that decoding reads.
    found = inspect(given, "--precision", "exact", "--no-tune")
    return found["bits_per_weight"], (found["memory"]["weights"] - embeddings) / (sum(sizes.values()) - embeddings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("ridge", "llama_bench"):
        parser.add_argument(name)
    parser.add_argument("models", nargs="+", help="the baseline first")
    parser.add_argument("--vram", help="Ridge's limit")
    parser.add_argument("--no-tune", action="store_true", help="take Ridge's default kernels")
    given = parser.parse_args()
    suite = Suite("-p 2048 -n 128", "--no-tune" if given.no_tune else "", "-fa on -ub 2048", ({},))

    print("| File | Bits | pp2048 | llama.cpp | Of the first | tg128 | llama.cpp | Bytes read |")
    print("| --- |" + " ---: |" * 7)
    baseline, misses = 0.0, []
    for model in given.models:
        given.model = model
        ours, theirs = ridge_speeds(given, suite), peer_speeds(given, suite)
        bits, read = bits_and_bytes(given)
        baseline = baseline or ours[PROMPT].median
        name, share = Path(given.model).stem, ours[PROMPT].median / baseline
        prompt, decode = (f"{ours[test].median:,.0f} | {theirs[test].median:,.0f}" for test in (PROMPT, DECODE))
        print(f"| {name} | {bits:.2f} | {prompt} | {share:.2f} | {decode} | {read:.3f} |", flush=True)
        met = {test[0]: ours[test].median > theirs[test].median for test in (PROMPT, DECODE)}
        met |= {"share of the first": bits >= FEW_BITS or share >= LEAST_SHARE, "bytes read": read <= MOST_BYTES}
        misses += [f"{name}: {target}" for target, fine in met.items() if not fine]
    if misses:
        sys.exit("Missed: " + "; ".join(misses))


if __name__ == "__main__":
    main()
