"""Prints, for each C++ source, the number of the group that it can be compiled with as one file, as a CMake list.

Most of a small file's compile time goes into its headers, which a group reads once. Two files are kept apart if one
could see a name that is private to the other. If a group does not compile, configure again or rename the clash.
"""

import re
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MOST_FILES = 14  # in a group, so that there is work for every core

UNNAMED_NAMESPACE = re.compile(r"^namespace \{$.*?^\}  // namespace$", re.M | re.S)
DECLARATION = re.compile(
    r"^(?!namespace|template|TEST|INSTANTIATE)[\w\[][^=({\n]*?(\w+)(?: final)?(?: [=:{]|[({;\[]).*", re.M
)
# A type, a constant or a called function, and not a member.
USE = re.compile(r"(?<![\w.>])(k?[A-Z]\w*|\w+(?=[(<]))")
LEAKS_INTO_OTHERS = re.compile(r"^(#define|#pragma|int main\(|using namespace (?!std::\w*literals)|using enum)", re.M)


def private_names(text: str) -> dict[str, str]:
    """What the unnamed namespaces declare, each with its first line."""
    return {found[1]: found[0] for found in DECLARATION.finditer("".join(UNNAMED_NAMESPACE.findall(text)))}


@cache
def reach(path: Path) -> tuple[frozenset[str], frozenset[str]]:
    """The names that a file and our headers below it declare, and the libraries' headers that they include."""
    text = path.read_text()
    names = {found[1] for found in DECLARATION.finditer(text)} if path.suffix == ".h" else set()
    libraries = set(re.findall(r"^#include <(.*\.h)>", text, re.M))
    for name in re.findall(r'^#include "(.*)"', text, re.M):
        for header in filter(Path.is_file, (ROOT / "src" / name, ROOT / "tests" / name, path.parent / name)):
            names |= reach(header)[0]
            libraries |= reach(header)[1]
    return frozenset(names), frozenset(libraries)


@dataclass
class Source:
    private: dict[str, str]
    used: set[str]
    from_headers: frozenset[str]
    libraries: frozenset[str]  # their macros reach all later files
    stands_alone: bool

    @classmethod
    def read(cls, path: Path) -> "Source":
        if not path.is_file():
            return cls({}, set(), frozenset(), frozenset(), stands_alone=True)
        text = path.read_text()
        used = set(USE.findall(re.sub(r"//.*", "", text)))
        return cls(private_names(text), used, *reach(path), bool(LEAKS_INTO_OTHERS.search(text)))

    def hides_from(self, other: "Source") -> bool:
        seen = other.used | other.private.keys() | (other.from_headers - self.from_headers)
        lines = [(self.private[name], other.private.get(name)) for name in seen & self.private.keys()]
        return all(ours == theirs and ours.startswith("using ") for ours, theirs in lines)

    def can_join(self, other: "Source") -> bool:
        alike = self.libraries == other.libraries and not self.stands_alone and not other.stands_alone
        return alike and self.hides_from(other) and other.hides_from(self)


def main() -> None:
    groups: list[list[Source]] = []
    numbers = []
    for source in (Source.read(Path(name)) for name in sys.argv[1:]):
        fitting = (n for n, group in enumerate(groups) if len(group) < MOST_FILES and all(map(source.can_join, group)))
        number = next(fitting, len(groups))
        if number == len(groups):
            groups.append([])
        groups[number].append(source)
        numbers.append(str(number))
    print(";".join(numbers), end="")


if __name__ == "__main__":
    main()
