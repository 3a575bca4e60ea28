#!/usr/bin/env python3
"""Checks that input past each limit of docs/limits.md is refused within a second and 1 GB, and that ten times the usual
input costs about ten times as much.

    tools/check_limits.py build/ridge MODEL

MODEL is any small model with a real tokenizer. Times are the processor's, so other programs disturb them little.
"""

import json
import os
import re
import resource
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from server_process import Json, Server

MIB = 2**20
TEMPLATE = Path(__file__).parents[1] / "tests" / "oracle" / "templates" / "strict_xml.jinja"
CAP = ["prlimit", f"--data={10**9}"]
CHAT, COUNT = "/v1/chat/completions", "/v1/messages/count_tokens"
HELLO = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1}
PROSE = "A ridge is where 2 slopes meet, and int main() { return 0; } is a program.\n"

Files = dict[str, bytes]


@dataclass
class Cost:
    answer: str
    seconds: float
    mebibytes: float


def run(ridge: str, arguments: str, files: Files) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        # GNU time, since a child of this process would start with our own peak of memory.
        command = ["time", "-q", "-f", "\n%M", *CAP, ridge, *arguments.split("|")]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    message, _, kibibytes = done.stderr.decode().rstrip().rpartition("\n")
    return Cost(f"{done.returncode} {message.strip()}", seconds, int(kibibytes) / 1024)


def ask(server: Server, path: str, body: Json | bytes) -> Cost:
    process = Path("/proc", str(server.process.pid))
    clock = ~server.process.pid << 3 | 2  # what clock_getcpuclockid gives
    (process / "clear_refs").write_text("5")  # forgets the peak
    before = time.clock_gettime(clock)
    status, text = server.ask(path, body)
    peak = re.findall(r"VmHWM:\s+(\d+)", (process / "status").read_text())[0]
    return Cost(f"{status} {text.decode()}", time.clock_gettime(clock) - before, int(peak) / 1024)


def text(value: bytes) -> bytes:
    return struct.pack("<Q", len(value)) + value


def gguf(tensors: int, keys: int, rest: bytes = b"") -> Files:
    return {"m": b"GGUF" + struct.pack("<IQQ", 3, tensors, keys) + rest}


def gguf_of_tensors(count: int) -> Files:
    entries = (text(b"blk.%d.weight" % i) + struct.pack("<IQIQ", 1, 8, 0, 32 * i) for i in range(count))
    return gguf(count, 0, b"".join(entries) + bytes(32 * count + 32))


def hfq(tensors: int, metadata: bytes) -> Files:
    return {"m": b"HFQM" + struct.pack("<IIIQQ", 1, 5, tensors, 32, 0) + metadata}


def folder(changes: Files) -> Files:
    return {"config.json": b"{}", "model.safetensors": text(b"{}"), "t": b"a"} | changes


def files_past_limits(model: str) -> Iterator[tuple[str, str, Files]]:
    """What the refusal must say, the arguments, and the files."""
    inspect, inspect_folder, tokenize = "inspect|m|--tensors", "inspect|.|--tensors", "tokenize|.|--text|t"
    yield "16.0 MiB of text", f"tokenize|{model}|--text|t", {"t": bytes(16 * MIB + 1)}
    yield "limit of 65536", inspect, gguf(2**16 + 1, 0)
    yield "limit of 16384", inspect, gguf(0, 2**14 + 1)
    yield "limit of 512", inspect, gguf(0, 1, text(bytes(513)))
    yield "limit of 268435456", inspect, gguf(0, 1, text(b"k") + struct.pack("<IQ", 8, 256 * MIB + 1))
    lists = [text(b"k%d" % i) + struct.pack("<IIQ", 9, 8, 2**21 + i) + bytes(8 * (2**21 + i)) for i in range(2)]
    yield "limit of 4194304", inspect, gguf(0, 2, b"".join(lists))
    yield "262145 tensors", inspect, hfq(2**18 + 1, b"{}")
    for metadata in (b'{"a": "' + b"a" * 256 * MIB, b'{"a": [' + b"0," * 2**21, b'{"a": ' + b"[" * 33):
        yield "too large", inspect, hfq(0, metadata)
    for value in (b'"' + b"a" * 32 * MIB + b'"', b"[" + b"0," * 500_000 + b"0]", b"[" * 10**5 + b"]" * 10**5):
        yield "too large", inspect_folder, folder({"config.json": b'{"a": ' + value + b"}"})
        yield "too large", inspect_folder, folder({"model.safetensors": text(b'{"a": ' + value + b"}")})
    yield "larger than 256.0 MiB", tokenize, folder({"tokenizer.json": b"{" + bytes(256 * MIB)})
    yield "4194304", tokenize, folder({"tokenizer.json": b'{"model": {"vocab": {"a": 4194304}}}'})
    yield "nest", tokenize, folder({"tokenizer.json": b'{"a": ' + b"[" * 10**6})

    render, request = "render|--template|t|r", json.dumps(HELLO).encode()
    templates = {
        "1.0 MiB": "a" * (MIB + 1),
        "nest": "{{ " + "(" * 101 + "1" + ")" * 101 + " }}",
        "400 operations": "{{ 1" + " + 1" * 401 + " }}",
        "steps": "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "memory": "{% set n = namespace(s='a') %}{% for a in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
        "1000 levels": "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
        "range": "{{ range(100001) }}",
        "arguments": "{{ dict(*range(1025)) }}",
    }
    for cause, source in templates.items():
        yield cause, render, {"t": source.encode(), "r": request}
    yield "levels deep", render, {"t": b"a", "r": b"[" * 10**6}
    yield "values", render, {"t": b"a", "r": b"[" + b"{}," * 2**20 + b"0]"}


def tools(count: int) -> Json:
    schema = {"type": "object", "properties": {name: {"type": "string", "description": PROSE} for name in "abcd"}}
    return HELLO | {
        "tools": [{"name": f"f{i}", "description": PROSE * 4, "input_schema": schema} for i in range(count)]
    }


def prompt(size: int) -> Json:
    return {"messages": [{"role": "user", "content": PROSE * (size // len(PROSE))}]}


def conversation(count: int) -> Json:
    return {"messages": [{"role": ("user", "assistant")[i % 2], "content": PROSE * 8} for i in range(count | 1)]}


def requests_past_limits() -> Iterator[tuple[str, Json | bytes]]:
    def shaped(schema: Json) -> Json:
        return HELLO | {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}

    yield "100 levels", b" " * (31 * MIB) + b"[" * 101
    yield "values", b"[" + b"{}," * (10 * MIB) + b"0]"
    yield "context", prompt(31 * MIB)
    yield "context", {"messages": [{"role": "user", "content": "a" * 31 * MIB}]}
    yield "32768 items", {"messages": [{"role": "user"}] * 500_000}
    yield "context", {"messages": [{"role": role} for role in ("user", "assistant") * 2**14]}
    yield "2048 tools", tools(2049)
    yield "64 strings", HELLO | {"stop": ["a"] * 65}
    yield "1024 bytes", HELLO | {"stop": "a" * 1025}
    yield "1024 members", HELLO | {"logit_bias": dict.fromkeys(range(1025), 1)}
    yield "to 20", HELLO | {"logprobs": True, "top_logprobs": 21}
    yield "1.0 MiB", shaped({"description": "a" * MIB})
    yield "5000", shaped({"properties": dict.fromkeys(range(5001), True)})
    yield "too large", shaped({"allOf": [{"anyOf": [{"required": [f"{i}{k}"]} for k in "ab"]} for i in range(20)]})


def is_refusal(cause: str, cost: Cost) -> bool:
    good = bool(re.match(rf"(2|400) .*({cause})", cost.answer)) and cost.seconds < 1
    print(
        f"{'ok  ' if good else 'FAIL'} {cost.seconds:5.2f} s {cost.mebibytes:4.0f} MiB  {cost.answer[:150]}", flush=True
    )
    return good


def is_linear(name: str, usual: int, cost_of: Callable[[int], Cost]) -> bool:
    rounds = [(cost_of(usual), cost_of(10 * usual)) for _ in range(5)]
    small, large = sorted(rounds, key=lambda pair: pair[1].seconds / pair[0].seconds)[2]
    good = large.answer.startswith(("0", "200")) and large.seconds < 15 * small.seconds
    good &= large.mebibytes < 10 * small.mebibytes
    figures = [f"{cost.seconds:.3f} s, {cost.mebibytes:.0f} MiB" for cost in (small, large)]
    print(f"{'ok  ' if good else 'FAIL'} {usual} {name}: {figures[0]}; ten times as many: {figures[1]}", flush=True)
    return good


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    ridge, model = (os.path.abspath(path) for path in sys.argv[1:])
    results = [is_refusal(cause, run(ridge, words, files)) for cause, words, files in files_past_limits(model)]
    results.append(is_linear("tensors", 6000, lambda count: run(ridge, "inspect|m|--tensors", gguf_of_tensors(count))))
    with Server([*CAP, ridge, "serve", model, "--device", "cpu", "-c", 512, "-t", 1, "--template", TEMPLATE]) as server:
        results.append(is_linear("bytes of prompt", 400_000, lambda size: ask(server, COUNT, prompt(size))))
        results.append(is_linear("messages", 500, lambda count: ask(server, COUNT, conversation(count))))
        results.append(is_linear("tools", 200, lambda count: ask(server, COUNT, tools(count))))
        results += [is_refusal(cause, ask(server, CHAT, body)) for cause, body in requests_past_limits()]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
