"""Holds the KV modes, the memory plan and the budget for submissions to their promises on a real GPU.

python3 tools/check_long_context.py MODEL [--ridge build/ridge] [--parts modes,full] [--meter COMMAND] [-- FLAGS]

The meter is a shell command that prints the MiB of VRAM in use, to check the driver's own count against:
  amdgpu   echo $(($(cat /sys/class/drm/card0/device/mem_info_vram_used) >> 20))
  NVIDIA   nvidia-smi --query-gpu=memory.used --format=csv,noheader,nounits
"""

import argparse
import json
import re
import subprocess
import sys
import time
from dataclasses import dataclass

MODES = ["f16", "q8", "asym4", "asym3", "asym2"]
CHUNK = 2048
FULL = 131072
DEPTHS = [0, 32768, 65536, FULL - CHUNK]
LIMIT_MIB = 12 << 10
BUDGET_MS = 20


@dataclass
class Run:
    speeds: dict[str, dict[int, float]]  # by test and depth
    planned: int
    peak: int  # MiB, by the driver or the meter, whichever is more
    longest_ms: float


class Checker:
    def __init__(self, command: list[str], meter: str | None) -> None:
        self.command = command
        self.meter = meter
        self.failures = 0

    def metered(self) -> int:
        return int(subprocess.check_output(self.meter, shell=True)) if self.meter else 0

    def bench(self, depths: list[int], *flags: str) -> Run:
        tests = ["-p", str(CHUNK), "-n", "128", "-d", ",".join(map(str, depths)), "-r", "3", "--json"]
        idle = most = self.metered()
        pipe = subprocess.PIPE
        with subprocess.Popen([*self.command, *tests, *flags], stdout=pipe, stderr=pipe, text=True) as process:
            while process.poll() is None:
                most = max(most, self.metered())
                time.sleep(0.5)
            output, errors = process.communicate()
        usage = re.search(r"planned (\d+) MiB, and the driver counts (\d+); .* took ([\d.]+) ms", errors)
        if process.returncode != 0 or usage is None:
            sys.exit(errors)
        print(errors, f"the meter rose by {most - idle} MiB" if self.meter else "", sep="", flush=True)
        speeds: dict[str, dict[int, float]] = {}
        for result in json.loads(output):
            speeds.setdefault(result["test"], {})[result["depth"]] = result["tokens_per_second"]
        return Run(speeds, int(usage[1]), max(int(usage[2]), most - idle), float(usage[3]))

    def verdict(self, passed: bool, text: str) -> None:
        self.failures += not passed
        print(f"{'ok  ' if passed else 'FAIL'} {text}", flush=True)

    def modes(self) -> None:
        depth = DEPTHS[1]
        runs = {mode: self.bench([depth], "--kv", mode, "--vram", "16G") for mode in MODES}
        for mode, run in runs.items():
            for test, speeds in run.speeds.items():
                ratio = speeds[depth] / runs["f16"].speeds[test][depth]
                self.verdict(ratio >= 0.85, f"{mode} {test} at {depth}: {speeds[depth]:.0f} tok/s, {ratio:.3f} of f16")

    def full(self) -> None:
        run = self.bench(DEPTHS, "--vram", f"{LIMIT_MIB}M", "--submit-ms", str(BUDGET_MS))
        self.verdict(run.peak <= LIMIT_MIB, f"{FULL} tokens took {run.peak} MiB of {LIMIT_MIB}")
        error = run.planned / max(run.peak, 1) - 1
        self.verdict(abs(error) <= 0.03, f"the plan of {run.planned} MiB is {error:+.2%} from that")
        self.verdict(run.longest_ms <= 2 * BUDGET_MS, f"the longest submission took {run.longest_ms} ms")
        # Attention costs in proportion to the depth, so a token's time should lie on a line.
        for test, speeds in run.speeds.items():
            first, last = 1 / speeds[DEPTHS[0]], 1 / speeds[DEPTHS[-1]]
            for depth, speed in speeds.items():
                off = 1 / speed / (first + (last - first) * depth / DEPTHS[-1]) - 1
                self.verdict(abs(off) <= 0.1, f"{test} at {depth}: {speed:.0f} tok/s, {off:+.1%} from the line")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--ridge", default="build/ridge")
    parser.add_argument("--parts", default="modes,full")
    parser.add_argument("--meter")
    own = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments = parser.parse_args(sys.argv[1:own])
    checker = Checker([arguments.ridge, "bench", arguments.model, *sys.argv[own + 1 :]], arguments.meter)
    parts = {"modes": checker.modes, "full": checker.full}
    for part in arguments.parts.split(","):
        if part not in parts:
            parser.error(f"there is no part '{part}'")
        parts[part]()
    return 1 if checker.failures else 0


if __name__ == "__main__":
    sys.exit(main())
