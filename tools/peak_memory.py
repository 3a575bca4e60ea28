#!/usr/bin/env python3
"""Runs a Ridge command that loads a model, and prints the most RAM that it held. Linux only.

    tools/peak_memory.py MODEL.gguf build/ridge bench MODEL.gguf [FLAGS]

Once the model is loaded, its file is evicted from the page cache. So whatever Ridge still needs of the file comes from
the disk, which shows in its speeds, and then counts as resident. Drivers map pinned memory in a way that the resident
size leaves out, so all mappings of devices are added, even those of VRAM.
"""

import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

GIB = 1 << 30
LOADED = re.compile(r", context \d+, prefill \d+, ")


def resident_bytes(process: Path) -> int:
    sizes = re.findall(r"^Vm(?:HWM|RSS):\s+(\d+) kB", (process / "status").read_text(), re.M)
    return 1024 * max(map(int, sizes), default=0)


def device_bytes(process: Path) -> int:
    """Of the mappings of devices, without what counts as resident."""
    mappings = re.findall(
        r"^[0-9a-f]+-[0-9a-f]+ [r-]w\S+ \S+ \S+ \S+ +/dev/.*\nSize: +(\d+) kB\n(?:.*\n)*?Rss: +(\d+) kB",
        (process / "smaps").read_text(),
        re.M,
    )
    return 1024 * sum(int(size) - int(resident) for size, resident in mappings)


def evict(model: str) -> None:
    with open(model, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Run:
    def __init__(self, model: str, command: list[str]) -> None:
        self.model = model
        self.child = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        self.process = Path("/proc", str(self.child.pid))
        self.device_bytes: int | None = None

    def relay_messages(self) -> None:
        assert self.child.stderr is not None
        for line in self.child.stderr:
            sys.stderr.write(line)
            if self.device_bytes is None and LOADED.search(line):
                self.device_bytes = device_bytes(self.process)
                evict(self.model)

    def peak_resident_bytes(self) -> int:
        relay = threading.Thread(target=self.relay_messages)
        relay.start()
        peak = 0
        while self.child.poll() is None:
            peak = max(peak, resident_bytes(self.process))
            time.sleep(0.05)
        relay.join()
        return peak


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    # Pages that are yet to be written cannot be evicted.
    with open(sys.argv[1], "rb") as file:
        os.fdatasync(file.fileno())
    run = Run(sys.argv[1], sys.argv[2:])
    resident = run.peak_resident_bytes()
    if run.child.returncode != 0 or run.device_bytes is None:
        sys.exit("the command failed, or loaded no model")
    print(
        f"peak RAM: {(resident + run.device_bytes) / GIB:.2f} GiB, of which {resident / GIB:.2f} resident and "
        f"{run.device_bytes / GIB:.2f} mapped by drivers"
    )


if __name__ == "__main__":
    main()
