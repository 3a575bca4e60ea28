"""What `cmake --install` and `./dev package` give."""

import os
import re
import shlex
import shutil
import subprocess

import pytest
from hybrid_model import write_hybrid
from interface import commands, flags
from program import ROOT


def output(*command, **options):
    return subprocess.run([*map(str, command)], check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a prefix")
    output("cmake", "--install", ROOT / "build", "--prefix", folder)
    return folder


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a repository")
def test_the_version_names_a_commit(ridge):
    commit = re.fullmatch(r"ridge \d+\.\d+\.\d+ \((\w{12})(-dirty)?\)\n", ridge("--version").stdout)[1]
    assert output("git", "-C", ROOT, "cat-file", "-t", commit) == "commit\n"


def test_the_man_page_has_every_command_and_flag(ridge, prefix):
    page = (prefix / "share/man/man1/ridge.1").read_text().replace("\\-", "-")
    shared = page[page.index(".SH SHARED FLAGS") :]
    for command in commands(ridge):
        section = page.split(f".SS {command}\n")[1].split("\n.S")[0]
        named = re.findall(r"-[\w-]+", " ".join(re.findall(r"^\.TP\n(.*)", section + shared, re.MULTILINE)))
        assert set(flags(ridge, command)) - {"-h", "--help"} <= set(named), command


def test_bash_completes_commands_flags_and_downloaded_models(ridge, prefix, tmp_path):
    snapshot = tmp_path / "models--owner--repo" / "snapshots" / ("1" * 40)
    snapshot.mkdir(parents=True)
    (snapshot / "m-Q8_0.gguf").touch()

    def complete(line):
        words = line.replace(":", " : ").split(" ")
        script = """source "$1"; COMP_LINE=$2 COMP_POINT=${#2}; shift 2; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
            _ridge "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}" """
        variables = os.environ | {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "HF_HUB_CACHE": str(tmp_path)}
        completions = prefix / "share/bash-completion/completions/ridge"
        return output("bash", "-c", script, "bash", completions, line, *words, env=variables).split()

    assert complete("ridge ") == commands(ridge)
    for command in commands(ridge):
        assert complete(f"ridge {command} --") == [flag for flag in flags(ridge, command) if flag.startswith("--")]
    assert complete("ridge run ow") == ["owner/repo:Q8_0"]
    assert complete("ridge run owner/repo:Q") == ["Q8_0"]


def test_every_library_that_the_build_looks_for_has_its_licence_installed(prefix):
    scripts = [*ROOT.glob("cmake/*.cmake"), *ROOT.glob("src/**/*.cmake"), *ROOT.glob("src/**/CMakeLists.txt")]
    sought = re.findall(r"find_(?:package|path|file)\(([^\W_]+)", "".join(path.read_text() for path in scripts))
    libraries = {name.lower().replace("vma", "vulkan-memory-allocator") for name in sought}
    libraries.discard("python3")  # it only runs during the build
    notices = {
        word for path in prefix.glob("share/doc/ridge/licenses/*") for word in [path.stem, *path.stem.split("-")]
    }
    assert {"marked", "codemirror", "openssl"} <= libraries <= notices


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_unit(prefix, tmp_path):
    variables = {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path), "PATH": os.environ["PATH"]}
    command = ["systemd-analyze", "verify", "--user", "--man=no", "ridge.service"]
    done = subprocess.run(
        command, cwd=prefix / "share/systemd/user", env=variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0 and "ridge.service" not in done.stderr, done.stderr


@pytest.mark.parametrize("model", [None, "", "/my models/it's $(a) *.gguf"])
def test_the_unit_passes_a_model_only_if_one_is_set(prefix, tmp_path, model):
    unit = (prefix / "share/systemd/user/ridge.service").read_text()
    *command, flags_variable = shlex.split(re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1].replace("$$", "$"))
    assert flags_variable == "$RIDGE_FLAGS" and "EnvironmentFile=-" in unit
    (tmp_path / "ridge").write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
    (tmp_path / "ridge").chmod(0o755)
    variables = {"PATH": str(tmp_path)} | ({} if model is None else {"RIDGE_MODEL": model})
    words = output(*command, "--alias", "a b", env=variables).splitlines()
    assert words == ["serve", *filter(None, [model]), "--alias", "a b"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="needs dpkg-deb")
def test_both_packages_hold_a_binary_that_needs_only_old_glibc(prefix, tmp_path):
    output("cpack", "--config", ROOT / "build" / "CPackConfig.cmake", "-B", tmp_path)
    output("tar", "xf", *tmp_path.glob("ridge-*-linux-x86_64.tar.gz"), "--one-top-level=tar", "--strip=1", cwd=tmp_path)
    output("dpkg-deb", "--extract", *tmp_path.glob("ridge_*_amd64.deb"), tmp_path / "deb")
    model = write_hybrid(tmp_path / "model.gguf")
    for root in (tmp_path / "tar", tmp_path / "deb" / "usr"):
        assert {p.relative_to(root) for p in root.rglob("*")} == {p.relative_to(prefix) for p in prefix.rglob("*")}
        needs = output("objdump", "-p", root / "bin/ridge")
        assert all(re.match(r"lib(c|m|dl|rt|pthread)\.so|ld-linux", n) for n in re.findall(r"NEEDED +(\S+)", needs))
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) <= 28 and "PATH" not in needs
        assert output(root / "bin/ridge", "run", model, "abc", "-n", 4, "--device", "cpu", env={}).strip()
