"""Writes the grids of GGUF's IQ types, from the data of the `gguf` package.

Usage: ./dev python tools/generate_grids.py > src/format/grids.h
"""

import textwrap

from gguf import quants

HEADER = """\
#pragma once

// The grids of the IQ types, which are part of the GGUF format. Written by tools/generate_grids.py from the data of
// the `gguf` package (the ggml authors, MIT licence).
//
// A point's 16 bits are divided equally between its coordinates, the first lowest, and each chooses one of the levels.

#include <array>
#include <cstdint>

namespace ridge::grids {

// clang-format off"""


def array(kind: str, name: str, values: list[str]) -> str:
    lines = textwrap.fill(", ".join(values), 120, initial_indent="    ", subsequent_indent="    ")
    return f"inline constexpr std::array<{kind}, {len(values)}> {name}{{\n{lines}}};"


def grid(name: str) -> str:
    codec = getattr(quants, name)
    codec.init_grid()
    levels, points = list(codec.grid_map), codec.grid.reshape(codec.grid_shape)
    bits = 16 // points.shape[1]
    packed = [sum(levels.index(value) << bits * i for i, value in enumerate(point)) for point in points]
    stem = "k" + name.title().replace("_", "")
    return "\n".join(
        (
            array("int8_t", f"{stem}Levels", [str(level) for level in levels]),
            array("uint16_t", f"{stem}Points", [f"{point:#06x}" for point in packed]),
        )
    )


def main() -> None:
    print(HEADER)
    for name in ("IQ1_S", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"):
        print(grid(name), end="\n\n")
    print(array("int8_t", "kIq4Levels", [str(level) for level in quants.IQ4_NL.kvalues]))
    print("// clang-format on\n\n}  // namespace ridge::grids")


if __name__ == "__main__":
    main()
