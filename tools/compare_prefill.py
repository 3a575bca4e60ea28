"""Times the prefill of two files of one model, such as its Q4_K and its MQ4, in every KV mode.

Usage: ./dev python tools/compare_prefill.py FIRST SECOND [--ridge PATH] [-p LENGTHS] [flags for `ridge bench`]
Prints SECOND's speed over FIRST's with a 99% interval, and exits with 1 if that anywhere lies below 1.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
from pathlib import Path

KV_MODES = ("f16", "q8", "asym4", "asym3", "asym2")

# Processes differ by more than the runs within one, so each round is a sample.
ROUNDS = 6
STUDENTS_T = 4.032  # for 99% and five degrees of freedom


def bench(ridge: str, model: str, flags: list[str]) -> dict[str, float]:
    done = subprocess.run([ridge, "bench", model, "-n", "0", "--json", *flags], stdout=subprocess.PIPE, check=True)
    return {result["test"]: result["tokens_per_second"] for result in json.loads(done.stdout)}


def log_ratios(ridge: str, models: list[str], flags: list[str]) -> dict[str, list[float]]:
    samples: dict[str, list[float]] = {}
    for number in range(ROUNDS):
        speeds = {side: bench(ridge, models[side], flags) for side in (number % 2, 1 - number % 2)}
        for test, first in speeds[0].items():
            samples.setdefault(test, []).append(math.log(speeds[1][test] / first))
    return samples


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs=2, metavar="MODEL")
    parser.add_argument("--ridge", default=str(Path(__file__).resolve().parents[1] / "build" / "ridge"))
    parser.add_argument("-p", default="256,512,1024,2048", metavar="LENGTHS")
    given, flags = parser.parse_known_args()
    any_slower = False
    for mode in KV_MODES:
        for test, samples in log_ratios(given.ridge, given.models, ["-p", given.p, "--kv", mode, *flags]).items():
            margin = STUDENTS_T * statistics.stdev(samples) / math.sqrt(ROUNDS)
            low, ratio, high = (math.exp(statistics.mean(samples) + shift) for shift in (-margin, 0, margin))
            any_slower |= high < 1
            print(f"{mode:6}{test:7}{ratio:.3f} ({low:.3f} to {high:.3f}){'  slower' if high < 1 else ''}", flush=True)
    return int(any_slower)


if __name__ == "__main__":
    sys.exit(main())
