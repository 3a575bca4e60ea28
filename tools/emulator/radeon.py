"""Runs a Vulkan or HIP program, and all that it starts, on an emulated Radeon. docs/emulator.md has the details."""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import counts
from chips import CHIPS
from debian import SUITES, forget_newest
from launch import Run, on_radeon
from machine import Memory, own_folder, write_machine

HAZARDS = ["unwritten", "race", "barrier", "wait"]


def size(text: str) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)([MG])", text)
    if found is None:
        raise argparse.ArgumentTypeError(f"'{text}' is no size; write one such as 512M or 24G")
    return int(float(found[1]) * (1024 if found[2] == "G" else 1)) << 20


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev radeon", description=__doc__)
    add = parser.add_argument
    add("--mesa", choices=SUITES, default="newest", help="the version of the driver")
    add("--refresh", action="store_true", help="first fetch the newest Mesa again")
    add("--count", action="store_true", help="print the counts of the last step's kernels")
    add("--work", choices=["all", "sample", "none"], help="which workgroups run (default: all; --count: sample)")
    add("--log", type=Path, metavar="FILE", help="append a line for each dispatch")
    add("--tolerate", choices=HAZARDS, action="append", default=[], help="warn of this hazard instead of stopping")
    add("--vram", type=size, metavar="SIZE", help="of the card, or an integrated GPU's carve-out")
    add("--gtt", type=size, metavar="SIZE", help="the RAM that the GPU may use (default: half)")
    add("--ram", type=size, metavar="SIZE", help="what /proc/meminfo shows (default: this machine's)")
    add("--cma", type=size, metavar="SIZE", default=0, help="the part of --ram that only movable pages can use")
    add("--small-bar", action="store_true", help="let the host reach only 256 MiB of VRAM")
    add("--headless", action="store_true", help="have no monitor, so that the card sleeps after 5 idle seconds")
    add("--machine", type=Path, metavar="FOLDER", help="keep the machine's state here, or join the one that is here")
    add("gpu", choices=CHIPS)
    add("command", nargs=argparse.REMAINDER, help="the program and its arguments")
    arguments = parser.parse_args()
    if not arguments.command or arguments.command[0].startswith("-"):
        parser.error("name the program after the GPU, and any options before it")
    return arguments


def print_counts(run: Run, words: list[str]) -> int:
    with tempfile.NamedTemporaryFile() as temporary:
        run.log = run.log or Path(temporary.name)
        command, environment = on_radeon(run, words)
        # What the program says of its speed, or computes from a sample, means nothing.
        status = subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=False).returncode
        dispatches = counts.read_log(run.log)
    if status == 0 and not dispatches:
        sys.exit("emulator: the program dispatched nothing; tell it to use Vulkan or HIP")
    if status == 0:
        print(counts.table(dispatches, CHIPS[run.gpu]))
    return status


def main() -> int:
    given = parse_arguments()
    if given.refresh:
        forget_newest()
    work = given.work or ("sample" if given.count else "all")
    run = Run(given.gpu, given.machine or own_folder(), given.mesa, work, given.log, given.tolerate)
    memory = Memory(given.vram, given.gtt, given.ram, given.cma, given.small_bar, given.headless)
    write_machine(run.machine, CHIPS[run.gpu], memory)
    if given.count:
        return print_counts(run, given.command)
    command, environment = on_radeon(run, given.command)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which the program would inherit
    os.execve(command[0], command, environment)


if __name__ == "__main__":
    sys.exit(main())
