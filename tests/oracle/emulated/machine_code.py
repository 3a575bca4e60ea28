"""Assembles a kernel with clang, and runs one workgroup of it on the emulator with no driver in between."""

import os
import struct
import subprocess

import numpy as np
from launch import built_emulator

ADDRESS, CODE_OFFSET, DATA_OFFSET = 1 << 32, 4096, 65536
SET_SH_REG, DISPATCH_DIRECT = 0x76, 0x15
KEEP_DENORMALS = 0xF0


def packet(opcode, *body):
    return [3 << 30 | len(body) - 1 << 16 | opcode << 8, *body]


def registers(address, *values):
    return packet(SET_SH_REG, (address - 0xB000) // 4, *values)


def run_on_host(folder, *command):
    """For compilers, which would otherwise get the driver's LLVM in place of their own."""
    subprocess.run(command, cwd=folder, check=True, env=os.environ | {"LD_PRELOAD": ""})


def assemble(folder, gpu, wave_size, text):
    (folder / "kernel.s").write_text(f"{text}\ns_endpgm\n")
    features = ["-target-feature", f"+wavefrontsize{wave_size}", "-target-feature", "-real-true16"]
    target = ["-triple", "amdgcn", "-target-cpu", gpu, *features, "-filetype", "obj"]
    run_on_host(folder, "clang-22", "-cc1as", *target, "kernel.s", "-o", "kernel.o")
    run_on_host(folder, "objcopy", "-I", "elf64-little", "-O", "binary", "-j", ".text", "kernel.o", "kernel.bin")
    return (folder / "kernel.bin").read_bytes()


def run_packets(folder, packets, code=b"", data=b""):
    """The finished process, with the data as it was left in `words`."""
    image = folder / "memory"
    start = struct.pack(f"{len(packets)}I", *packets).ljust(CODE_OFFSET, b"\0") + code
    image.write_bytes(start.ljust(DATA_OFFSET, b"\0") + data)
    done = subprocess.run([built_emulator() / "run_packets", image, str(len(packets))], capture_output=True, text=True)
    done.words = np.frombuffer(image.read_bytes()[DATA_OFFSET:], np.uint32)
    return done


def run_kernel(folder, gpu, text, data, threads=32, wave_size=32):
    """The kernel has the thread's number in v0, the data's address in s[0:1], and its descriptor in s[4:7]."""
    address = [DATA_OFFSET, ADDRESS >> 32]
    packets = [
        *registers(0xB81C, threads, 1, 1),
        *registers(0xB830, ADDRESS + CODE_OFFSET >> 8, 0),
        *registers(0xB848, KEEP_DENORMALS << 12 | 15, 8 << 1 | 16 << 15),  # 8 user registers, 8 KiB of shared memory
        *registers(0xB900, *address, 0, 0, *address, data.nbytes, 0),
        *packet(DISPATCH_DIRECT, 1, 1, 1, 1 | (wave_size == 32) << 15),
    ]
    return run_packets(folder, packets, assemble(folder, gpu, wave_size, text), data.tobytes())


def wait_for_loads(generation):
    return "s_wait_loadcnt_dscnt 0\ns_wait_kmcnt 0" if generation >= 12 else "s_waitcnt 0"
