"""A program for the emulator that calls amdgpu itself. It evaluates each line of its input, and prints the value."""

import errno
import fcntl
import os
import re
import struct
import sys
from pathlib import Path

MIB = 1 << 20
GTT, VRAM = 2, 4
GEM_CREATE, SUBMIT = 0xC0206440, 0xC0186444
DEVICE = Path("/sys/bus/pci/drivers/amdgpu/0000:04:00.0")
gpu = os.open("/dev/dri/renderD128", os.O_RDWR)


def call(request, *fields):
    try:
        fcntl.ioctl(gpu, request, bytearray(struct.pack("4Q", *fields)))
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"


def create(mebibytes, domains):
    return call(GEM_CREATE, mebibytes * MIB, 0, domains, 0)


def submit():
    return call(SUBMIT, 0, 0, 0, 0)


def mebibytes(path, *keys):
    text = Path(path).read_text()
    return [int(re.search(rf"^{key}:\s+(\d+) [kK]i?B$", text, re.M)[1]) // 1024 for key in keys]


def places():
    return mebibytes(f"/proc/self/fdinfo/{gpu}", "drm-memory-vram", "drm-memory-gtt", "amd-evicted-vram")


def sysfs(name):
    return int((DEVICE / name).read_text()) // MIB


for line in sys.stdin:
    print(repr(eval(line)), flush=True)
