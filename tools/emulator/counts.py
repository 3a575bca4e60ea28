"""Reads the log of dispatches, and tabulates the counts of a run's last step. They are counts, never speeds."""

import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from chips import Chip

DRIVERS_OWN = "(driver)"
SIMDS_IN_PROCESSOR, WAVES_IN_SIMD, SHARED_BYTES_IN_PROCESSOR = 4, 16, 128 * 1024
SIMDS_ON_SHARED_MEMORY = 2
CLOSING_DISPATCHES = 4  # the head is among a step's last few


@dataclass
class Dispatch:
    kernel: str
    workgroups: int
    threads: int
    wave_size: int
    registers: int
    shared_bytes: int
    # What follows is summed over the workgroups that ran.
    workgroups_run: int
    instructions: int
    issue: int
    matrix: int
    shared: int
    conflicts: int
    bytes: int

    def total(self, count: str) -> float:
        """For all workgroups. A cycle of shared memory counts for both SIMD units that wait for it."""
        weight = SIMDS_ON_SHARED_MEMORY if count in ("shared", "conflicts") else 1
        return weight * int(getattr(self, count)) * self.workgroups / self.workgroups_run

    def cycles(self) -> float:
        return self.total("issue") + self.total("shared")

    def fill(self, chip: Chip) -> float:
        """The workgroups, as a share of those that the chip could hold at once."""
        step = chip.registers // 64
        registers = math.ceil(self.registers * self.wave_size / 32 / step) * step
        waves = SIMDS_IN_PROCESSOR * min(WAVES_IN_SIMD, chip.registers // registers)
        by_waves = waves // math.ceil(self.threads / self.wave_size)
        held = min(by_waves, SHARED_BYTES_IN_PROCESSOR // max(self.shared_bytes, 1))
        return min(1, self.workgroups / (max(held, 1) * chip.processors))


def read_log(log: Path) -> list[Dispatch]:
    rows = (line.split("\t") for line in log.read_text().splitlines())
    return [Dispatch(kernel, *map(int, numbers)) for kernel, *numbers in rows if kernel != DRIVERS_OWN]


def last_step(dispatches: list[Dispatch]) -> tuple[list[Dispatch], Dispatch]:
    """What lies between the last two runs of the head, and the head: of the closing kernels, it reads the most."""
    closing = range(max(len(dispatches) - CLOSING_DISPATCHES, 0), len(dispatches))
    end = max(closing, key=lambda index: dispatches[index].total("bytes"))
    head = dispatches[end]
    earlier = (
        i for i in range(end) if (dispatches[i].kernel, dispatches[i].workgroups) == (head.kernel, head.workgroups)
    )
    return dispatches[max(earlier, default=-1) + 1 : end], head


def row_of(name: str, dispatches: list[Dispatch], chip: Chip) -> list[str]:
    cycles = sum(dispatch.cycles() for dispatch in dispatches)
    counts = ("issue", "matrix", "shared", "conflicts", "bytes")
    sums = [cycles, *(sum(dispatch.total(count) for dispatch in dispatches) for count in counts)]
    fill = sum(dispatch.fill(chip) * dispatch.cycles() for dispatch in dispatches) / max(cycles, 1)
    return [name, str(len(dispatches)), *(f"{value / 1e6:,.1f}" for value in sums), f"{fill:.0%}"]


def table(dispatches: list[Dispatch], chip: Chip) -> str:
    step, head = last_step(dispatches)
    kernels: dict[str, list[Dispatch]] = defaultdict(list)
    for dispatch in step:
        kernels[dispatch.kernel].append(dispatch)
    ranked = sorted(kernels.items(), key=lambda entry: -sum(dispatch.cycles() for dispatch in entry[1]))
    rows = [
        ["Kernel", "Dispatches", "Cycles", "Issue", "Matrix", "Shared", "Conflicts", "Bytes", "Fill"],
        *(row_of(kernel, each, chip) for kernel, each in ranked),
        row_of("All", step, chip),
        row_of(f"Head, apart: {head.kernel}", [head], chip),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    return "\n".join(["The last step, in millions. These are counts, not speeds.", *lines])
