#!/usr/bin/env python3
"""Measures Ridge beside the given build of llama.cpp, on one device in one run, and prints a Markdown table.

    tools/bench_llama_cpp.py build/ridge PATH/llama-bench MODEL.gguf [--suites NAME,...] [--vram 16G]

llama.cpp's figure is the better of micro-batches of 512 and 2048, with its NVIDIA-only matrices. The default
and short suites also try it without them, which can help the shortest prompts.
Each figure is a median in tok/s, with the range of its samples. Needs only the standard library.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from typing import NamedTuple

KHR_ONLY = {"GGML_VK_DISABLE_COOPMAT2": "1"}
NO_MATRICES = {**KHR_ONLY, "GGML_VK_DISABLE_COOPMAT": "1"}


class Suite(NamedTuple):
    tests: str  # both programs take these flags
    ridge: str = ""
    peer: str = "-fa on -ub 512,2048"
    peer_environments: tuple[dict[str, str], ...] = ({}, KHR_ONLY)


class Speed(NamedTuple):
    median: float
    lowest: float
    highest: float
    hit_rate: float | None = None

    def __str__(self) -> str:
        hits = "" if self.hit_rate is None else f", {self.hit_rate:.0%} hits"
        return f"{self.median:,.0f} ({self.lowest:,.0f} to {self.highest:,.0f}{hits})"


Speeds = dict[tuple[str, int], Speed]

SUITES = {
    "default": Suite("-p 64,512,2048,8192 -n 128"),
    "short": Suite("-p 512,2048 -n 128"),
    "large": Suite("-p 512,2048 -n 128", peer_environments=({},)),
    "deep": Suite("-p 2048 -n 128 -d 32768", peer_environments=({},)),
    "8G": Suite("-p 2048 -n 0", "--vram 8G", peer_environments=({},)),
    "f16": Suite("-p 2048 -n 0", "--precision exact", peer_environments=(KHR_ONLY,)),
    "no-matrices": Suite(
        "-p 2048 -n 0",
        "--kernel project=dot_128x128 --kernel attention=plain_16 --kernel delta=recurrent",
        peer_environments=(NO_MATRICES,),
    ),
    "offload": Suite(
        "-p 850,8192 -n 128 -t {threads}",
        peer="-fa on -ub 2048,8192 -b 8192 -lm none -ncmoe {cpu_layers}",
        peer_environments=({},),
    ),
    "cpu": Suite("-p 512 -n 128 -t {threads}", "--device cpu", "-dev none -fa on,off", ({},)),
}


def ridge_speeds(given: argparse.Namespace, suite: Suite) -> Speeds:
    flags = f"{suite.tests} {suite.ridge}".format(**vars(given)).split()
    if given.vram and "--vram" not in flags:
        flags += ["--vram", given.vram]
    rows = json.loads(subprocess.check_output([given.ridge, "bench", given.model, "-r", "5", "--json", *flags]))
    return {
        (row["test"], row["depth"]): Speed(
            row["tokens_per_second"], row["lowest"], row["highest"], row.get("offload", {}).get("hit_rate")
        )
        for row in rows
    }


def peer_speeds(given: argparse.Namespace, suite: Suite) -> Speeds:
    flags = f"{suite.tests} {suite.peer}".format(**vars(given)).split()
    best: Speeds = {}
    for environment in suite.peer_environments:
        command = [given.llama_bench, "-m", given.model, "-r", "3", "-o", "jsonl", *flags]
        variables = {**os.environ, **environment}
        with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as peer:
            for row in map(json.loads, peer.stdout or ()):
                test = f"pp{row['n_prompt']}" if row["n_prompt"] else f"tg{row['n_gen']}", row["n_depth"]
                speed = Speed(statistics.median(row["samples_ts"]), min(row["samples_ts"]), max(row["samples_ts"]))
                best[test] = max(speed, best.get(test, speed))
                print(f"llama.cpp {test[0]}, micro-batch {row['n_ubatch']}: {speed}", file=sys.stderr, flush=True)
        if peer.returncode != 0:
            sys.exit(f"{' '.join(command)} failed")
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("ridge", "llama_bench", "model"):
        parser.add_argument(name)
    parser.add_argument("--suites", default="default", help=", ".join(SUITES))
    parser.add_argument("--vram", help="Ridge's limit")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="of both, in the cpu and offload suites")
    parser.add_argument("--cpu-layers", type=int, default=0, help="llama.cpp's --n-cpu-moe in the offload suite")
    given = parser.parse_args()
    if unknown := set(given.suites.split(",")) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}; choose from {', '.join(SUITES)}")

    print("| Suite | Test | Depth | Ridge | llama.cpp | Ratio |\n| --- | --- | ---: | ---: | ---: | ---: |")
    for name in given.suites.split(","):
        ours = ridge_speeds(given, SUITES[name])
        print("Ridge", *(f"{test}: {speed};" for (test, _), speed in ours.items()), file=sys.stderr, flush=True)
        theirs = peer_speeds(given, SUITES[name])
        for (test, depth), speed in ours.items():
            peer = theirs[test, depth]
            print(f"| {name} | {test} | {depth} | {speed} | {peer} | {speed.median / peer.median:.2f} |", flush=True)


if __name__ == "__main__":
    main()
