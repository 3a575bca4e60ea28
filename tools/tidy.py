"""Runs clang-tidy on source files, many of them to a translation unit.

Most of clang-tidy's time goes into the headers, which files of one folder share. A joined unit can only pass files:
those that it has anything to say about are checked again alone, and that verdict counts.

Usage: tidy.py BUILD_FOLDER FILE...
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from join_sources import private_names

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(sys.argv[1]).resolve()
MOST_LINES = 4000  # in a unit, so that there is work for every core


@dataclass
class Source:
    path: Path
    flags: list[str]
    lines: list[str]
    private_names: dict[str, str]  # each with its first line

    @classmethod
    def read(cls, path: Path, command: str) -> "Source":
        flags = [word for word in shlex.split(command.partition(" -o ")[0])[1:] if not word.startswith("-O")]
        text = path.read_text()
        return cls(path, flags, text.split("\n"), private_names(text))

    def stands_alone(self) -> bool:
        return not self.flags or any(line.startswith(("#define", "#pragma", "int main(")) for line in self.lines)

    def layer(self) -> str:
        parts = self.path.relative_to(ROOT).parts
        return parts[1] if parts[0] == "src" else parts[0]

    def can_join(self, other: "Source") -> bool:
        shared = self.private_names.keys() & other.private_names.keys()
        pairs = [(self.private_names[name], other.private_names[name]) for name in shared]
        agree = all(ours == theirs and ours.startswith("using ") for ours, theirs in pairs)
        alike = (self.layer(), self.flags) == (other.layer(), other.flags)
        return agree and alike and not self.stands_alone() and not other.stands_alone()


def units_of(sources: list[Source]) -> list[list[Source]]:
    units: list[list[Source]] = []
    for source in sources:
        for unit in units:
            if sum(len(member.lines) for member in unit) < MOST_LINES and all(map(source.can_join, unit)):
                unit.append(source)
                break
        else:
            units.append([source])
    return units


def clang_tidy(path: Path, *options: str) -> str:
    """What it objects to."""
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(path), *options]
    done = subprocess.run(command, cwd=BUILD, capture_output=True, text=True, check=False)
    return "" if done.returncode == 0 else f"{done.stdout}{done.stderr}" or f"clang-tidy died on {path}\n"


def suspects_in(unit: list[Source]) -> list[Source]:
    # The text is joined, not included, since some checks look only at the main file.
    lines: list[tuple[Source, str]] = []
    for source in unit:
        included = {line for _, line in lines if line.startswith("#include")}
        for line in source.lines:
            lines.append((source, "" if line in included else line))
            included.discard(line)
    folders = [f"-iquote{folder}" for folder in sorted({source.path.parent for source in unit})]
    with tempfile.NamedTemporaryFile("w", dir=BUILD, suffix=".cpp") as joined:
        joined.writelines(f"{line}\n" for _, line in lines)
        joined.flush()
        report = clang_tidy(Path(joined.name), "--", *unit[0].flags, *folders, "-ferror-limit=0")
    named = {
        lines[int(number) - 1][0].path for number in re.findall(rf"{re.escape(joined.name)}:(\d+):\d+: error", report)
    }
    return [source for source in unit if source.path in named] or (unit if report else [])


def check(unit: list[Source]) -> str:
    suspects = unit if len(unit) < 2 else suspects_in(unit)
    report = "".join(clang_tidy(source.path, f"-p={BUILD}", "--extra-arg=-O0") for source in suspects)
    # A clash between two files may have hidden a finding in a third.
    return report + (check([source for source in unit if source not in suspects]) if suspects else "")


def main() -> int:
    commands = {
        Path(entry["file"]): entry["command"] for entry in json.loads((BUILD / "compile_commands.json").read_text())
    }
    paths = [Path(name).resolve() for name in sys.argv[2:]]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        report = "".join(pool.map(check, units_of([Source.read(path, commands.get(path, "")) for path in paths])))
    print(report, end="")
    return int(bool(report))


if __name__ == "__main__":
    sys.exit(main())
