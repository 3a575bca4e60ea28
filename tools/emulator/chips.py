"""The emulated GPUs: an RX 6800, an RX 7900 XTX, a Strix Halo and an RX 9070 XT."""

from dataclasses import dataclass

MIB, GIB = 1 << 20, 1 << 30


@dataclass(frozen=True)
class Chip:
    name: str
    shim_name: str  # of the device that Mesa's stand-in for the kernel presents
    version: tuple[int, int, int]
    vram: int
    processors: int  # workgroup processors, each of two compute units
    registers: int  # of a SIMD unit, for waves of 32 lanes
    integrated: bool = False


CHIPS = {
    "gfx1030": Chip("AMD Radeon RX 6800", "navi21", (10, 3, 0), 16 * GIB, 30, 1024),
    "gfx1100": Chip("AMD Radeon RX 7900 XTX", "navi31", (11, 0, 0), 24 * GIB, 48, 1536),
    "gfx1151": Chip("AMD Radeon 8060S Graphics", "strix1", (11, 5, 1), 512 * MIB, 20, 1536, integrated=True),
    "gfx1201": Chip("AMD Radeon RX 9070 XT", "gfx1201", (12, 0, 1), 16 * GIB, 32, 1536),
}
