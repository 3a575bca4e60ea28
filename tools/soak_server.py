#!/usr/bin/env python3
"""Loads a `ridge serve` of its own with clients that also leave early and send nonsense, and checks every reply.

    tools/soak_server.py build/ridge MODEL.gguf [--seconds 600] [--clients 32]

Give it a small hybrid model. The caches are kept small, so that state moves between all their places. It exits with 1
on a wrong reply, a hang, a crash, a sanitizer's report or memory that grows. Needs only the standard library.
"""

import argparse
import json
import random
import re
import socket
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from server_process import Json, Server

CHAT = "/v1/chat/completions"
TIE = 0.02  # log probabilities this close may change places with the batch's width
SETTINGS = ["--device", "cpu", "--precision", "exact", "--temp", 0, "--no-think", "-c", 1024]


class Case(NamedTuple):
    messages: list[Json]
    text: str
    chances: list[float]
    model: str = ""


def words(chance: random.Random, most: int) -> str:
    return "".join(chance.choices("abcdefgh  ", k=chance.randint(1, most)))


def make_cases(command: list[object], count: int) -> list[Case]:
    """Histories that share starts. Each is answered by a new server, and kept as far as no near tie decides it."""
    chance = random.Random(1)
    histories: list[list[Json]] = [[{"role": "system", "content": words(chance, 200)}] for _ in range(3)]
    cases: list[Case] = []
    while len(cases) < count:
        messages = [*chance.choice(histories), {"role": "user", "content": words(chance, 80)}]
        with Server(command) as cold:
            body = {"messages": messages, "max_tokens": 24, "logprobs": True, "top_logprobs": 2}
            tokens = (cold.reply(CHAT, body)["choices"][0]["logprobs"] or {"content": []})["content"]
            ties = [i for i, token in enumerate(tokens) if token["logprob"] - token["top_logprobs"][1]["logprob"] < TIE]
            if not (tokens := tokens[: min(ties, default=None)]):
                continue
            text = cold.reply(CHAT, body | {"max_tokens": len(tokens)})["choices"][0]["message"]["content"]
        cases.append(Case(messages, text, [token["logprob"] for token in tokens]))
        if len(messages) < 8:
            histories.append([*messages, {"role": "assistant", "content": words(chance, 20)}])
    return cases


def check(condition: bool, complaint: object) -> None:
    if not condition:
        raise RuntimeError(complaint)


def ask(server: Server, chance: random.Random, case: Case) -> None:
    limit = len(case.chances)
    body: Json = {"model": case.model, "messages": case.messages, "max_tokens": limit}
    api = chance.randrange(5)
    if api == 0:
        choice = server.reply(CHAT, body | {"logprobs": True})["choices"][0]
        pairs = zip(choice["logprobs"]["content"], case.chances, strict=True)
        check(all(abs(token["logprob"] - expected) < TIE / 2 for token, expected in pairs), ("wrong chances", choice))
        pieces = [choice["message"]["content"]]
    elif api == 1:
        pieces = [event["choices"][0]["delta"].get("content", "") for event in server.events(CHAT, body)]
    elif api == 2:
        pieces = [event.get("delta", {}).get("text", "") for event in server.events("/v1/messages", body)]
    elif api == 3:
        events = server.events(
            "/v1/responses", {"model": case.model, "input": case.messages, "max_output_tokens": limit}
        )
        pieces = [event.get("delta", "") for event in events]
    else:
        pieces = [
            line["message"]["content"]
            for line in server.events("/api/chat", body | {"options": {"num_predict": limit}})
        ]
    check("".join(pieces) == case.text, ("wrong reply", pieces, case))


def hang_up(server: Server, chance: random.Random, path: str, body: Json) -> None:
    with closing(server.send(path, body | {"stream": chance.random() < 0.5, "ignore_eos": True})):
        time.sleep(chance.random() ** 3)


def leave(server: Server, chance: random.Random, case: Case) -> None:
    body: Json = {"messages": [*case.messages, {"role": "user", "content": words(chance, 200)}]}
    if chance.random() < 0.3:
        body["response_format"] = {"type": "json_object"}
    hang_up(server, chance, CHAT, body)


def damage_body(server: Server, chance: random.Random, case: Case) -> None:
    data = bytearray(json.dumps(case.messages).encode())
    for _ in range(chance.randint(1, 4)):
        place = chance.randrange(len(data))
        data[place : place + chance.randint(0, 3)] = chance.choice([b"", b"[" * 200, b"null", chance.randbytes(2)])
    status, text = server.ask(chance.choice([CHAT, "/v1/messages"]), b'{"messages": %b, "max_tokens": 2}' % bytes(data))
    check(status in (200, 400) and isinstance(json.loads(text), dict), (status, text))


def damage_http(server: Server, chance: random.Random, _: Case) -> None:
    head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\n".encode()
    ends = [
        b"Content-Length: 999\r\n\r\n{",
        b"Transfer-Encoding: chunked\r\n\r\nzz\r\n",
        b"Content-Length: -1\r\n\r\n",
        b"X",
    ]
    with socket.create_connection(("127.0.0.1", server.port)) as line, suppress(ConnectionError):
        line.sendall(chance.choice([chance.randbytes(300), *(head + end for end in ends)]))


def look(server: Server, chance: random.Random, _: Case) -> None:
    check(server.ask(chance.choice(["/health", "/metrics", "/v1/models", "/api/ps"]))[0] == 200, "no status")


def run_client(server: Server, cases: list[Case], seed: int, deadline: float) -> Counter[str]:
    chance, counts = random.Random(seed), Counter[str]()
    while time.monotonic() < deadline:
        (act,) = chance.choices([ask, leave, damage_body, damage_http, look], [12, 3, 3, 1, 1])
        act(server, chance, chance.choice(cases))
        counts[act.__name__] += 1
    return counts


def time_refusals(server: Server) -> None:
    """From a request's first byte to the response."""
    start = time.perf_counter()
    with closing(server.connect()) as connection:
        connection.request("POST", CHAT, b"{", {"Content-Length": str(1 << 30)})
        check(connection.getresponse().status == 413, "an oversized body was taken")
    print(f"oversized body: refused in {1000 * (time.perf_counter() - start):.1f} ms")
    for name, body in {
        "1 MiB of brackets": b"[" * 2**20,
        "8 MiB, deep at its end": b"[" + b"0," * 2**22 + b"[" * 200,
    }.items():
        start = time.perf_counter()
        check(server.ask(CHAT, body)[0] == 400, "an over-nested body was taken")
        print(f"{name}: refused in {1000 * (time.perf_counter() - start):.1f} ms")


def resident_mib(server: Server) -> float:
    return int(Path(f"/proc/{server.process.pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def watch_memory(server: Server, seconds: float) -> list[float]:
    """The median of each quarter of that time."""
    memory = []
    for _ in range(40):
        time.sleep(seconds / 40)
        memory.append(resident_mib(server))
    return [statistics.median(memory[start : start + 10]) for start in range(0, 40, 10)]


def check_ending(server: Server, quarters: list[float], seconds: float) -> None:
    print("resident MiB by quarter:", *(f"{mib:.1f}" for mib in quarters))
    reports = server.log().partition("Sanitizer")[2]
    check(server.process.returncode == 0 and not reports, reports[:8000] or server.log()[-2000:])
    check(seconds < 60 or quarters[3] < 1.1 * quarters[1], "memory grows")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ridge")
    parser.add_argument("model")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--cases", type=int, default=60)
    given = parser.parse_args()
    command = [given.ridge, "serve", given.model, *SETTINGS]
    cases = make_cases(command, given.cases)

    with tempfile.TemporaryDirectory() as folder:
        limits = ["--queue", 256, "--cache-vram", 0, "--cache-ram", "1M", "--cache-disk", "4M", "--state-dir", folder]
        with Server([*command, *limits]) as server, ThreadPoolExecutor(given.clients) as pool:
            deadline = time.monotonic() + given.seconds
            clients = [pool.submit(run_client, server, cases, seed, deadline) for seed in range(given.clients)]
            quarters = watch_memory(server, given.seconds)
            print(dict(sum((client.result() for client in clients), Counter[str]())))
            print(
                *re.findall(r"^ridge_\w*(?:paused|tokens|cache_bytes).*", server.ask("/metrics")[1].decode(), re.M),
                sep="\n",
            )
            time_refusals(server)
    check_ending(server, quarters, given.seconds)
    return 0


if __name__ == "__main__":
    sys.exit(main())
