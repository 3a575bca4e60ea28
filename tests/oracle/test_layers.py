"""The rules between the layers of src/."""

import re
import subprocess
from collections import defaultdict

import interface
import pytest
from program import ROOT

SOURCES = ROOT / "src"
TABLE = SOURCES / "model" / "model.cpp"
WORDS = re.compile(r"""R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])'|//[^\n]*""", re.DOTALL)


def check_includes(root, layer, allowed):
    script = ROOT / "cmake" / "check_includes.cmake"
    command = ["cmake", f"-DROOT={root}", f"-DLAYER={layer}", f"-DALLOWED={allowed}", "-P", script]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("line", "passes"),
    [
        ('#include "runtime/a.h"', True),
        ('#include "../cli/a.h"', True),
        ("#include <sys/types.h>", True),
        ("#include <engine>", True),  # as <format> is no file of format/
        ('#include "engine/a.h"', False),
        ("#include <engine/a.h>", False),
        ('#include "../engine/a.h"', False),
        ('#include "runtime/../engine/a.h"', False),
        ('  #  include"engine/a.h"  // why; not', False),
    ],
)
def test_the_build_refuses_an_include_from_another_layer(tmp_path, line, passes):
    for layer in ("cli", "runtime", "engine"):
        (tmp_path / layer).mkdir()
        (tmp_path / layer / "a.h").touch()
    (tmp_path / "cli" / "b.cpp").write_text(f"#include <vector>\n{line}\n")
    done = check_includes(tmp_path, "cli", "base|runtime")
    assert (done.returncode == 0, "engine/a.h" not in done.stderr) == (passes, passes), done.stderr


def test_cli_may_use_neither_the_engine_nor_a_back_end():
    uses = re.search(r"ridge_layer\(USES([^)]*)\)", (SOURCES / "cli" / "CMakeLists.txt").read_text())[1].split()
    assert "runtime" in uses and not [layer for layer in uses if layer.startswith(("engine", "backend"))]


def test_no_two_types_have_one_name():
    """The linker would merge their inline functions without a word."""
    files = defaultdict(set)
    for path in [*SOURCES.rglob("*.h"), *SOURCES.rglob("*.cpp")]:
        text = re.sub(r"^namespace \{$.*?^\}  // namespace$", "", path.read_text(), flags=re.M | re.S)
        namespace = re.search(r"^namespace ([\w:]+)", text, re.M)
        for name in re.findall(r"^(?:struct|class) (\w+)(?: final)?(?: :.*)? \{", text, re.M):
            files[namespace and namespace[1], name].add(path.relative_to(SOURCES))
    assert ("ridge", "Plan") in files
    assert not {name: paths for name, paths in files.items() if len(paths) > 1}


@pytest.mark.parametrize("layer", ["engine", "runtime", "server", "graph", "backend"])
def test_no_architecture_is_named_outside_model(layer):
    """Comments may give one as an example. `llama` is also a peer's name, and a form of call."""
    rows = re.findall(r'^    \{(?:\.name = )?"([\w-]+)", (?:\.model_type = )?"(\w+)"', TABLE.read_text(), re.M)
    names = {re.sub("[-_]", "", name) for row in rows for name in row} - {"llama", "mistral"}
    assert {"qwen35", "qwen3next", "mistral3", "museglimmer", "gptoss"} <= names
    # Also within a word, as in kGptOss. A message may recommend a model such as Qwen2.5-Coder.
    named = re.compile(rf"(?:{'|'.join(names)}|devstral)(?!\.\d)", re.I)
    found = {}
    for path in [*(SOURCES / layer).rglob("*.h"), *(SOURCES / layer).rglob("*.cpp")]:
        code = WORDS.sub(lambda match: "" if match[0].startswith("//") else match[0], path.read_text())
        if hits := set(named.findall(re.sub("[-_]", "", code))):
            found[str(path.relative_to(SOURCES))] = hits
    assert not found


def flags_named_in(path):
    """Ridge's flags in a source's strings and comments."""
    ours = {name for part, names in interface.recorded().items() if re.fullmatch(r"ridge \w+", part) for name in names}
    texts = [match[0] for match in WORDS.finditer(path.read_text())]
    if path.is_relative_to(SOURCES / "workshop"):  # it starts ridge and git, so a word on its own is an argument
        texts = [text for text in texts if " " in text]
    # Other programs' command lines have flags of the same names.
    texts = [re.sub(r"(aider|curl|open-webui|python|ulimit) .*", "", text) for text in texts]
    return {word for text in texts for word in re.findall(r"""(?<=[\s"`(])--?[a-z][\w-]*""", text)} & ours


def test_only_cli_names_flags():
    sources = [*SOURCES.rglob("*.h"), *SOURCES.rglob("*.cpp")]
    named = {path.relative_to(SOURCES): flags_named_in(path) for path in sources}
    assert {"--kv", "-c"} <= set().union(*named.values())
    assert not {str(path): flags for path, flags in named.items() if flags and path.parts[0] != "cli"}


def test_every_setting_is_named_by_a_real_flag(ridge):
    ours = {flag for command in interface.commands(ridge) for flag in interface.flags(ridge, command)}
    named = re.findall(r'return "(.*)";', (SOURCES / "cli" / "setting_flags.cpp").read_text())
    assert named and set(named) <= ours
