"""Compiles every kernel variant for four Radeons with two versions of Mesa, and checks the machine code.

No default variant may spill registers, and a variant that asks for matrix instructions or packed dot products must get
them.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
MARKER = "<!-- tools/audit_radeons.py --write-docs rewrites all that follows -->\n"
# As RADV names them, to be sure that it compiled for the chip that was asked for.
CHIPS = {"gfx1030": "NAVI21", "gfx1100": "NAVI31", "gfx1151": ("GFX1151", "STRIX_HALO"), "gfx1201": "GFX1201"}
MESA_VERSIONS = ["25.0", "newest"]
ROUTER = ("experts", "*")
# The toolchain's libraries and the user's settings must not reach RADV.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("LD_", "RADV_"))}

Kernel = dict[str, Any]
Variants = dict[tuple[str, str], list[Kernel]]


def audit(mesa: str, gpu: str) -> tuple[str, Variants]:
    """The driver's version, and the kernels of each op and variant."""
    radeon = [str(ROOT / "dev"), "radeon", "--mesa", mesa, gpu]
    command = [*radeon, str(ROOT / "build" / "ridge"), "audit", "--json"]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=False)
    if not done.stdout:
        sys.exit(f"audit failed for {gpu} on Mesa {mesa}:\n{done.stderr}")
    report = json.loads(done.stdout)
    if not report["device"].upper().split("RADV ")[-1].startswith(CHIPS[gpu]):
        sys.exit(f"Mesa {mesa} compiled for {report['device']} instead of {gpu}")
    variants: Variants = defaultdict(list)
    for kernel in report["kernels"]:
        variants[kernel["op"], kernel["variant"]].append(kernel)
    return report["driver"].split()[2].split("-")[0], variants


def spills(kernels: list[Kernel]) -> int:
    return int(max(kernel["spills"] for kernel in kernels))


def faults(variants: Variants) -> list[str]:
    kernels = [kernel for each in variants.values() for kernel in each]
    if broken := [kernel for kernel in kernels if kernel["code"] is None]:
        return [f"{kernel['variant']}: {kernel['kernel']}: {kernel['error'] or 'no assembly'}" for kernel in broken]
    defaults = {name: each for name, each in variants.items() if each[0]["default"]}
    found = [f"{op} has no default" for op in sorted({op for op, _ in variants} - {op for op, _ in defaults})]
    found += [f"the default {'='.join(name)} spills" for name, each in defaults.items() if spills(each)]
    for (op, variant), each in variants.items():
        for wish, instruction in (("asks_for_matrices", "wmma"), ("asks_for_dot_products", "dot4")):
            asking = [kernel for kernel in each if kernel[wish]]
            if asking and not any(kernel["code"][instruction] for kernel in asking):
                found.append(f"{op}={variant} has no v_{instruction}")
            if asking:
                break
    return found if kernels else ["no kernel was compiled"]


def with_router_apart(variants: Variants) -> Variants:
    """All variants of experts share the router, so it gets a row of its own."""
    rows: Variants = defaultdict(list)
    for name, kernels in variants.items():
        for kernel in kernels:
            rows[ROUTER if kernel["kernel"].startswith("route") else name].append(kernel)
    return rows


def main_kernel(kernels: list[Kernel]) -> Kernel:
    """The one that does a variant's multiplications, at its widest."""
    return max(kernels, key=lambda k: (k["loop"]["wmma"], k["loop"]["dot4"], k["registers"], k["instructions"]))


def table(heading: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [heading, ["---"] * len(heading), *rows])


def cell(kernels: list[Kernel] | None) -> str:
    if kernels is None:
        return ""
    kernel = main_kernel(kernels)
    return f"{kernel['registers']:.0f} / {kernel['occupancy']:.0f}" + (
        f" / **{spills(kernels)}**" if spills(kernels) else ""
    )


def loop_row(name: tuple[str, str], loop: dict[str, int]) -> list[str]:
    shares = [f"{loop[kind] / loop['wmma']:.2f}" for kind in ("vector", "shared", "memory")]
    return [f"`{'='.join(name)}`", str(loop["wmma"]), *shares]


def figures(audits: dict[tuple[str, str], tuple[str, Variants]]) -> str:
    summary = [
        [version, gpu, str(len(variants)), str(sum(spills(each) == 0 for each in variants.values()))]
        + [str(sum(any(k["code"][kind] for k in each) for each in variants.values())) for kind in ("wmma", "dot4")]
        for (_, gpu), (version, variants) in audits.items()
    ]
    version, rdna4 = audits["newest", "gfx1201"]
    newest = [with_router_apart(audits["newest", gpu][1]) for gpu in CHIPS]
    names = sorted({name for variants in newest for name in variants})
    each = [[f"`{'='.join(name)}`", *(cell(variants.get(name)) for variants in newest)] for name in names]
    loops = {name: main_kernel(kernels)["loop"] for name, kernels in sorted(with_router_apart(rdna4).items())}
    return (
        "\n### Variants\n\n"
        + table(["Mesa", "GPU", "Variants", "Without spills", "With `v_wmma`", "With `v_dot4`"], summary)
        + f"\n### Registers and occupancy, Mesa {version}\n\n"
        + "Vector registers / subgroups on a SIMD unit, for a variant's main kernel, and in bold the most registers\n"
        + "that any of its kernels spills. A blank is a variant that the GPU is not offered.\n"
        + f"`{'='.join(ROUTER)}` is the router, which all variants of experts share.\n\n"
        + table(["Variant", *CHIPS], each)
        + f"\n### Inner loops on gfx1201, Mesa {version}\n\n"
        + "Matrix instructions in the loop, and the other instructions for each of them.\n\n"
        + table(
            ["Variant", "`v_wmma`", "Other vector", "Shared memory", "Memory"],
            [loop_row(name, loop) for name, loop in loops.items() if loop["wmma"]],
        )
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write-docs", action="store_true", help="rewrite the tables of docs/radeon-kernels.md")
    arguments = parser.parse_args()

    audits = {(mesa, gpu): audit(mesa, gpu) for mesa in MESA_VERSIONS for gpu in CHIPS}
    failed = False
    for (_, gpu), (version, variants) in audits.items():
        found = faults(variants)
        print(f"{gpu}, Mesa {version}: {len(variants)} variants, {'; '.join(found) or 'ok'}")
        for name in (name for name, kernels in variants.items() if spills(kernels)):
            print(f"  {'='.join(name)} spills {spills(variants[name])} registers")
        failed |= bool(found)
    if arguments.write_docs and not failed:
        page = ROOT / "docs" / "radeon-kernels.md"
        page.write_text(page.read_text().split(MARKER)[0] + MARKER + figures(audits))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
