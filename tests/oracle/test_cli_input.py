"""What reaches the model of piped input, pastes and commands, and what llama.cpp's flags are answered with."""

import json
import os
import re
import socket
import subprocess

import pytest
from hybrid_model import write_hybrid
from terminal import Terminal

QUICK = ("--temp", 0, "--device", "cpu", "-t", 1, "-c", 4096, "-n", 12, "--json")
EDITORS = pytest.mark.parametrize("piped_errors", [False, True], ids=["libedit if present", "plain lines"])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_hybrid(tmp_path_factory.mktemp("input") / "hybrid.gguf")


def outcome(line):
    """What tells two prompts apart."""
    reply = json.loads(line)
    return reply["reused_tokens"] + reply["read_tokens"], reply["tokens"]


@pytest.fixture(scope="module")
def expected(ridge, model):
    return lambda text: outcome(ridge("run", model, *QUICK, "--", text).stdout)


@pytest.fixture
def start(ridge, model, tmp_path):
    def started(*arguments, **options):
        command = [ridge.path, "run", model, *map(str, (*arguments, *QUICK))]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=tmp_path, **options)

    return started


def finish(process, text=None):
    printed, errors = process.communicate(text, timeout=60)
    assert process.returncode == 0, errors
    return outcome(printed)


def test_standard_input_follows_the_prompt_and_is_read_once(start, expected, tmp_path):
    (tmp_path / "two").write_text("two")
    (tmp_path / "three").write_text("three")
    for flags in ([], ["--file", "-"], ["--file", "/dev/stdin"]):
        assert finish(start("one", *flags, stdin=subprocess.PIPE), b"two") == expected("one\n\ntwo")
        with open(tmp_path / "two") as file:
            assert finish(start("one", *flags, stdin=file)) == expected("one\n\ntwo")
    assert finish(start("one", "--file", "two", stdin=subprocess.PIPE), b"three") == expected("one\n\ntwo\n\nthree")

    ours, theirs = socket.socketpair()  # as Node.js connects its children
    with ours, theirs:
        ours.sendall(b"two")
        ours.shutdown(socket.SHUT_WR)
        assert finish(start("one", stdin=theirs)) == expected("one\n\ntwo")


def test_input_that_brings_nothing_adds_nothing_and_is_not_waited_for(ridge, model, start, expected):
    assert finish(start("one", stdin=subprocess.DEVNULL)) == expected("one")
    assert finish(start("one", preexec_fn=lambda: os.close(0))) == expected("one")
    with Terminal(ridge.path, "run", model, "one", *QUICK) as terminal:
        assert outcome(terminal.expect(r"\{.*\}\r\n").group()) == expected("one")


def test_a_slow_producer_is_waited_for_aloud(start, expected):
    process = start("one", stdin=subprocess.PIPE)
    assert b"waiting for standard input" in process.stderr.readline()
    assert finish(process, b"two") == expected("one\n\ntwo")


def test_a_template_may_come_from_standard_input(start):
    assert finish(start("x", "--template", "-", stdin=subprocess.PIPE), b"[{{ messages[0].content }}]")[0] == 3


@EDITORS
def test_a_paste_is_one_message(ridge, model, expected, piped_errors):
    snippets = ["def f():\n\treturn 'é'\n\n/exit\n", '"""A docstring\n"""', "/clear\nx", "one line"]
    with Terminal(ridge.path, "run", model, *QUICK, piped_errors=piped_errors) as terminal:
        terminal.expect(re.escape("\x1b[?2004h"))
        for before, snippet, after in [("Why ", snippets[0], "?"), *(("", snippet, "") for snippet in snippets[1:])]:
            terminal.type(before)
            terminal.paste(snippet)
            terminal.type(after + "\n")
            assert outcome(terminal.expect(r'\{"reply.*\}\r\n').group()) == expected(before + snippet + after)
            terminal.type("/clear\n")
        terminal.type("/exit\n")
        terminal.expect(re.escape("\x1b[?2004l"))
        assert terminal.process.wait(60) == 0


@pytest.mark.parametrize("line", ["/bye", "/exti ", "/set temperature 0", "/clear all", "/tmp"])
def test_an_unknown_command_is_not_sent(ridge, model, expected, line):
    done = ridge("run", model, "--chat", *QUICK, stdin=f"{line}\nx\n/exit \ny\n", status=2)
    assert [*map(outcome, done.stdout.splitlines())] == [expected("x")]
    assert f"'{line.strip()}' is not a command" in done.stderr


@pytest.mark.parametrize("line", ["/etc/fstab is what?", "/tmp is full", "// why", "/main.c", " /think", '"""/exit"""'])
def test_other_slashes_are_sent(ridge, model, expected, line):
    assert outcome(ridge("run", model, "--chat", *QUICK, stdin=line).stdout) == expected(line.strip('"'))


def test_a_chat_from_a_file_may_have_a_byte_order_mark_and_blank_lines(ridge, model, expected):
    assert outcome(ridge("run", model, "--chat", *QUICK, stdin="\ufeffx\r\n \r\n").stdout) == expected("x")


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("run -m model.gguf", "right after the command"),
        ("serve -hf owner/repo", "owner/repo[:quant] right after"),
        ("doctor -m model.gguf", "use --model"),
        ("run m -ngl 99", "--gpu-layers N"),
        ("bench m -ngl 99", "--gpu-layers N"),
        ("serve m --ctx-size=4096", "use -c"),
        ("run m -fa", "none is needed"),
        ("run m x -fa on", "none is needed"),
        ("run m -ctk q8_0", "--kv q8"),
        ("inspect m -ncmoe 4", "use --n-cpu-moe"),
        ("serve m --jinja", "none is needed"),
        ("serve m -np 4", "use --parallel"),
        ("run m -np 4", "`ridge run` needs none"),
        ("bench m -ub 512", "use --prefill"),
        ("serve m --n-predict 9", "--max-tokens"),
        ("run m --chat-template-file t", "--template FILE"),
        ("run m -p x", "prompt after the model"),
        ("eval m -f x", "--text FILE"),
        ("compare a b -m m -md d", "needs none"),
    ],
)
def test_llama_cpp_flags_are_answered_with_ours(ridge, line, advice):
    refusal = ridge.refusal(*line.split())
    assert "is llama.cpp's flag" in refusal and advice in refusal


def test_text_that_looks_like_such_a_flag_stays_text(ridge, model, expected):
    assert (
        outcome(ridge("run", model, "x", "--system", "-fa", *QUICK).stdout)[0]
        == expected("x")[0] + 2 + len("system\n-fa\n") - 1
    )
    assert expected("-ngl")[0] == expected("-xyz")[0]
