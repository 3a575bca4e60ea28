"""Writes the folder that stands for an emulated machine's /sys and /proc. amdgpu/machine.h says what else it holds."""

import fcntl
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from chips import GIB, MIB, Chip
from debian import CACHE

PCI_ADDRESS = "0000:04:00.0"
PAGE = 4096
SMALL_BAR = 256 * MIB
TAKEN_BY_DESKTOP = 2 * GIB


@dataclass
class Memory:
    """Sizes in bytes; None leaves the chip's own, or the kernel's default."""

    vram: int | None = None
    gtt: int | None = None
    ram: int | None = None
    cma: int = 0
    small_bar: bool = False
    headless: bool = False


def files_of(chip: Chip, memory: Memory) -> dict[str, int | str]:
    vram = memory.vram or chip.vram
    gtt = memory.gtt or (memory.ram or os.sysconf("SC_PHYS_PAGES") * PAGE) // 2 // PAGE * PAGE
    device: dict[str, int | str] = {
        "vendor": "0x1002",
        "mem_info_vram_total": vram,
        "mem_info_vis_vram_total": min(vram, SMALL_BAR) if memory.small_bar else vram,
        "mem_info_gtt_total": gtt,
        "mem_info_vram_used": 0,
        "mem_info_gtt_used": 0,
        "power_dpm_force_performance_level": "auto",
        "power/control": "on" if chip.integrated else "auto",
        "power/runtime_suspended_time": 0,
    }
    for part, number in zip(("major", "minor", "revision"), chip.version, strict=True):
        device[f"ip_discovery/die/0/GC/0/{part}"] = number
    files = {f"sys/bus/pci/devices/{PCI_ADDRESS}/{name}": value for name, value in device.items()}
    files["sys/module/ttm/parameters/pages_limit"] = gtt // PAGE
    if memory.ram:
        free = memory.ram - min(TAKEN_BY_DESKTOP, memory.ram // 8)
        sizes = {"MemTotal": memory.ram, "MemFree": free, "MemAvailable": free}
        sizes |= {"CmaTotal": memory.cma, "CmaFree": memory.cma}
        files["idle_meminfo"] = "\n".join(f"{key}: {size // 1024} kB" for key, size in sizes.items())
    if memory.headless:
        files["headless"] = ""
    return files


def write_machine(folder: Path, chip: Chip, memory: Memory) -> None:
    """A folder that is already a machine stays as it is, since a program may be running on it."""
    driver = folder / "sys/bus/pci/drivers/amdgpu"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "setup.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # two programs may start at once
        if driver.exists():
            return
        for name, value in files_of(chip, memory).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(f"{value}\n")
        for empty in (folder / "clients", folder / "proc", driver):
            empty.mkdir(parents=True, exist_ok=True)
        (driver / PCI_ADDRESS).symlink_to(f"../../devices/{PCI_ADDRESS}")


def own_folder() -> Path:
    """For a process that is about to become the command, and so cannot clean up. The next one does."""
    for folder in CACHE.glob("machines/*"):
        if int(folder.name) == os.getpid() or not Path("/proc", folder.name).exists():
            shutil.rmtree(folder, ignore_errors=True)
    return CACHE / "machines" / str(os.getpid())
