#!/usr/bin/env python3
"""Loads a `ridge serve` of its own with clients that switch models, leave early and unload, and checks every reply.

    tools/soak_models.py build/ridge CHAT.gguf OTHER_CHAT.gguf... [--embedder MODEL] [--seconds 600] [--clients 16]

Give it small models whose replies differ. The server gets memory for only one chat model, and small caches. It exits
with 1 on a wrong reply or model, a hang, a crash, a sanitizer's report, memory beyond the limit or memory that grows.
Needs only the standard library.
"""

import argparse
import random
import re
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from server_process import Server
from soak_server import CHAT, SETTINGS, Case, ask, check, check_ending, hang_up, make_cases, watch_memory

CACHE_RAM = 1 << 20
CACHE_DISK = 4 << 20


@dataclass
class Expected:
    cases: list[Case] = field(default_factory=list)
    embedder: str = ""
    vector: list[float] = field(default_factory=list)
    vram: int = 0


def embed(server: Server, model: str) -> list[float]:
    reply = server.reply("/v1/embeddings", {"model": model, "input": "a bad cafe"})
    check(reply["model"] == model, ("wrong model", reply["model"]))
    return list(reply["data"][0]["embedding"])


def loaded_bytes(server: Server) -> list[int]:
    return [model["size"] for model in server.reply("/api/ps", {})["models"]]


def learn(ridge: str, chats: list[str], embedder: str | None, count: int) -> Expected:
    """What each model answers on a server of its own, and how much memory it takes."""
    expected, sizes = Expected(), []
    for path in chats:
        command: list[object] = [ridge, "serve", path, *SETTINGS, "--cache-vram", 0]
        expected.cases += [case._replace(model=Path(path).stem) for case in make_cases(command, count)]
        with Server(command) as alone:
            sizes += loaded_bytes(alone)
    check(len({case.text for case in expected.cases[::count]}) == len(chats), "the models' replies do not differ")
    expected.vram = max(sizes) + min(sizes) // 2
    if embedder:
        with Server([ridge, "serve", embedder, *SETTINGS]) as alone:
            expected.embedder = alone.reply("/api/ps", {})["models"][0]["name"]
            expected.vector = embed(alone, expected.embedder)
            expected.vram += loaded_bytes(alone)[0]
    return expected


def chat(server: Server, chance: random.Random, expected: Expected) -> None:
    ask(server, chance, chance.choice(expected.cases))


def cancel(server: Server, chance: random.Random, expected: Expected) -> None:
    """A model remembers up to 32 MiB of its replies to new texts, which would hide a leak. Token ids add none."""
    model = chance.choice(expected.cases).model
    if chance.random() < 0.5:
        hang_up(server, chance, CHAT, {"model": model, "messages": [{"role": "user", "content": "Go on."}]})
    else:
        tokens = chance.choices(range(8), k=chance.randint(1, 400))
        hang_up(server, chance, "/v1/completions", {"model": model, "prompt": tokens})


def name_model(server: Server, chance: random.Random, expected: Expected) -> None:
    case = chance.choice(expected.cases)
    reply = server.reply(CHAT, {"model": case.model, "messages": case.messages, "max_tokens": 1})
    check(reply["model"] == case.model, ("wrong model", reply))


def compute_vector(server: Server, _: random.Random, expected: Expected) -> None:
    pairs = zip(embed(server, expected.embedder), expected.vector, strict=True)
    check(all(abs(found - right) < 1e-4 for found, right in pairs), "wrong vector")


def keep(server: Server, chance: random.Random, expected: Expected) -> None:
    model = chance.choice([chance.choice(expected.cases).model, expected.embedder])
    keep_alive = chance.choice([0, 0, "0s", "10ms", 0.2, -1])
    reply = server.reply("/api/generate", {"model": model, "keep_alive": keep_alive})
    check(reply["done_reason"] == ("unload" if keep_alive in (0, "0s") else "load"), reply)


def look(server: Server, _: random.Random, expected: Expected) -> None:
    check(sum(loaded_bytes(server)) <= expected.vram, "the models exceed their limit")
    check(server.ask("/health")[0] == server.ask("/v1/models")[0] == 200, "no status")
    used = dict(re.findall(r'place="(\w+)"} (\S+)', server.ask("/metrics")[1].decode()))
    check(float(used["ram"]) <= CACHE_RAM and float(used["disk"]) <= CACHE_DISK, ("the cache exceeds its limit", used))


def run_client(server: Server, expected: Expected, seed: int, deadline: float) -> Counter[str]:
    chance, counts = random.Random(seed), Counter[str]()
    acts = {chat: 8, cancel: 1, name_model: 1, compute_vector: 3 if expected.embedder else 0, keep: 3, look: 2}
    while time.monotonic() < deadline:
        (act,) = chance.choices(list(acts), list(acts.values()))
        act(server, chance, expected)
        counts[act.__name__] += 1
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ridge")
    parser.add_argument("chats", nargs="+")
    parser.add_argument("--embedder")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--cases", type=int, default=15, help="for each chat model")
    given = parser.parse_args()
    expected = learn(given.ridge, given.chats, given.embedder, given.cases)

    with tempfile.TemporaryDirectory() as folder:
        models = [*given.chats, *filter(None, [given.embedder])]
        sizes = {"--vram": expected.vram, "--cache-ram": CACHE_RAM, "--cache-disk": CACHE_DISK}
        limits = [*(f"{flag}={size >> 10}K" for flag, size in sizes.items()), "--state-dir", folder]
        command = [given.ridge, "serve", *models, *SETTINGS, *limits, "--queue", 256, "--keep-alive", 0.1]
        with Server(command) as server, ThreadPoolExecutor(given.clients) as pool:
            deadline = time.monotonic() + given.seconds
            clients = [pool.submit(run_client, server, expected, seed, deadline) for seed in range(given.clients)]
            quarters = watch_memory(server, given.seconds)
            print(dict(sum((client.result() for client in clients), Counter[str]())))
            print(*re.findall(r"^ridge_(?:model_|prompt_tokens).*", server.ask("/metrics")[1].decode(), re.M), sep="\n")
    check_ending(server, quarters, given.seconds)
    return 0


if __name__ == "__main__":
    sys.exit(main())
