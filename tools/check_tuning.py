"""Holds the tuner and the profile to their promises on a real GPU, starting from an empty cache.

python3 tools/check_tuning.py MODEL [--ridge build/ridge] [--parts start,forced,sweep,profile] [-- FLAGS FOR RIDGE]
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from typing import Any

BATCH_SIZES = [1, 8, 64, 512, 2048]
SWEEP = [*range(1, 65), 80, 96, 128, 160, 192, 256, 320, 384, 512, 768, 1024, 1536, 2048, 3072, 4096]


class Checker:
    def __init__(self, ridge: str, model: str, flags: list[str], cache: str) -> None:
        self.command = [ridge], [model, *flags, "--json"]
        # Drivers keep their compiled code under this folder too, so the first start is a true one.
        self.environment = {**os.environ, "XDG_CACHE_HOME": cache}
        self.failures = 0

    def ridge(self, subcommand: str, *flags: str, quiet: bool = True) -> Any:
        command = [*self.command[0], subcommand, *self.command[1], *flags]
        errors = subprocess.PIPE if quiet else None
        done = subprocess.run(command, env=self.environment, stdout=subprocess.PIPE, stderr=errors, text=True)
        if done.returncode != 0:
            sys.exit(f"{' '.join(command)} failed: {done.stderr}")
        return json.loads(done.stdout)

    def speeds(self, sizes: list[int], *flags: str) -> dict[int, float]:
        results = self.ridge("bench", "-p", ",".join(map(str, sizes)), "-n", "0", "-r", "7", *flags)
        return {int(result["test"][2:]): result["tokens_per_second"] for result in results}

    def verdict(self, passed: bool, text: str) -> None:
        self.failures += not passed
        print(f"{'ok  ' if passed else 'FAIL'} {text}", flush=True)

    def start_seconds(self, *flags: str, quiet: bool = True) -> float:
        began = time.monotonic()
        self.ridge("bench", "-p", "512", "-n", "0", "-r", "1", *flags, quiet=quiet)
        return time.monotonic() - began

    def check_start(self) -> None:
        first = self.start_seconds(quiet=False)
        later = min(self.start_seconds() for _ in range(2))
        untuned = min(self.start_seconds("--no-tune") for _ in range(2))
        self.verdict(first - untuned <= 20, f"the first use adds {first - untuned:.1f} s to {untuned:.1f} s")
        self.verdict(later - untuned <= 1, f"a later start adds {later - untuned:.2f} s")

    def check_forced(self, candidates: int) -> None:
        """Forces the variants that did best for any of the model's projections, by the tuner's own times."""
        record = self.ridge("tune", "--show")
        print(f"     prefill {record['prefill']}, queue {record['queue']}, barriers {record.get('barriers')}")
        shapes = [shape for shape in record["shapes"] if shape["op"] == "project" and ", head" not in shape["shape"]]
        sizes_of: dict[str, set[int]] = defaultdict(set)
        for size, shape in itertools.product(BATCH_SIZES, shapes):
            timed = [variant for variant in shape["variants"] if str(size) in variant["seconds"]]
            for _, name in sorted((each["seconds"][str(size)], each["name"]) for each in timed)[:candidates]:
                sizes_of[name].add(size)
        tuned = self.speeds(BATCH_SIZES)
        forced = {name: self.speeds(sorted(at), "--kernel", f"project={name}") for name, at in sizes_of.items()}
        for size in BATCH_SIZES:
            best, name = max((speeds[size], name) for name, speeds in forced.items() if size in speeds)
            text = f"batch size {size}: tuned {tuned[size]:.0f} tok/s, {name} forced {best:.0f}"
            self.verdict(tuned[size] >= 0.97 * best, f"{text} ({tuned[size] / best:.3f})")

    def check_sweep(self) -> None:
        speeds = self.speeds(SWEEP, "--prefill", "4096", "-r", "3")
        print("     " + " ".join(f"{size}:{speed:.0f}" for size, speed in speeds.items()))
        drops = sorted((1 - speeds[b] / speeds[a], a, b) for a, b in itertools.pairwise(SWEEP))
        worst = ", ".join(f"{drop:.1%} from {a} to {b}" for drop, a, b in reversed(drops[-3:]))
        self.verdict(drops[-1][0] < 0.15, f"the largest drops between neighbouring batch sizes: {worst}")

    def check_profile(self) -> None:
        for profile in self.ridge("profile", "-p", "64,512,2048", "-n", "32", "-r", "7"):
            rows, device = profile["kernel_seconds"] + profile["copy_seconds"], profile["device_seconds"]
            text = f"batch size {profile['width']}: the profile's rows sum to {1e3 * rows:.3f} of {1e3 * device:.3f} ms"
            stamp = f"a timestamp costs {1e6 * profile['timestamp_seconds']:.2f} us"
            self.verdict(abs(rows / device - 1) <= 0.05, f"{text} ({rows / device:.3f}; {stamp})")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--ridge", default="build/ridge")
    parser.add_argument("--parts", default="start,forced,sweep,profile")
    parser.add_argument("--candidates", type=int, default=2, help="variants to force for each shape and batch size")
    parser.add_argument("--cache", help="use this cache folder, and keep it")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments = parser.parse_args(sys.argv[1:split])

    with tempfile.TemporaryDirectory() as cache:
        checker = Checker(arguments.ridge, arguments.model, sys.argv[split + 1 :], arguments.cache or cache)
        parts = arguments.parts.split(",")
        checker.check_start() if "start" in parts else checker.start_seconds(quiet=False)
        if "forced" in parts:
            checker.check_forced(arguments.candidates)
        if "sweep" in parts:
            checker.check_sweep()
        if "profile" in parts:
            checker.check_profile()
    return int(checker.failures > 0)


if __name__ == "__main__":
    sys.exit(main())
