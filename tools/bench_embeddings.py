#!/usr/bin/env python3
"""Embeds 512 passages through `ridge serve` and llama.cpp's server, and compares their speeds.

    tools/bench_embeddings.py build/ridge MODEL.gguf [--llama-server PATH] [--threads N] [--gpu]

llama.cpp gets the best of three batch settings. Exits with 1 if Ridge is slower, or if their vectors differ. Needs only
the standard library.
"""

import argparse
import json
import math
import os
import random
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from server_process import Server

PASSAGES = 512
LONGEST = 512  # tokens that each of llama.cpp's slots must hold
LLAMA_BATCHES = [(1, 512), (4, 512), (16, 2048)]  # slots, and tokens in a batch
LEAST_COSINE = 0.999


class Result(NamedTuple):
    seconds: float
    cpu_seconds: float
    tokens: int
    vectors: list[list[float]]


def passages() -> list[str]:
    """Stretches of 20 to 120 words of the manual."""
    pages = sorted((Path(__file__).parents[1] / "docs").glob("*.md"))
    words = re.findall(r"[A-Za-z]+[.,]?", " ".join(page.read_text() for page in pages))
    generator = random.Random(1)
    starts = [generator.randrange(len(words) - 120) for _ in range(PASSAGES)]
    return [" ".join(words[start : start + generator.randint(20, 120)]) for start in starts]


def cpu_seconds(server: Server) -> float:
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def embed(server: Server, texts: list[str]) -> Result:
    start, cpu_start = time.perf_counter(), cpu_seconds(server)
    status, body = server.ask("/v1/embeddings", {"input": texts})
    seconds, cpu = time.perf_counter() - start, cpu_seconds(server) - cpu_start
    if status != 200:
        raise RuntimeError(f"the server answered {status}: {body[:300]!r}")
    reply = json.loads(body)
    return Result(seconds, cpu, reply["usage"]["prompt_tokens"], [item["embedding"] for item in reply["data"]])


def measure(name: str, command: Sequence[object], runs: int) -> Result:
    texts = passages()
    with Server(command, patience=900) as server:
        embed(server, texts[:16])
        best = min(embed(server, texts) for _ in range(runs))
    print(
        f"{name:36} {best.seconds:7.2f} s {best.cpu_seconds:7.2f} CPU s {PASSAGES / best.seconds:8.0f} passages/s "
        f"{best.tokens / best.seconds:9.0f} tokens/s",
        flush=True,
    )
    return best


def cosine(a: list[float], b: list[float]) -> float:
    return sum(x * y for x, y in zip(a, b, strict=True)) / math.hypot(*a) / math.hypot(*b)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ridge")
    parser.add_argument("model")
    parser.add_argument("--llama-server", default="llama-server")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--runs", type=int, default=3, help="of which the fastest counts")
    parser.add_argument("--gpu", action="store_true")
    given = parser.parse_args()

    device = "vulkan" if given.gpu else "cpu"
    ours = measure("Ridge", [given.ridge, "serve", given.model, "--device", device, "-t", given.threads], given.runs)
    llama = [given.llama_server, "-m", given.model, "--embeddings", "-t", given.threads, "-ngl", 99 if given.gpu else 0]
    theirs = min(
        measure(
            f"llama.cpp, {slots} slots, batch of {batch}",
            [*llama, "-np", slots, "-c", slots * LONGEST, "-b", batch, "-ub", batch],
            given.runs,
        )
        for slots, batch in LLAMA_BATCHES
    )
    least = min(map(cosine, ours.vectors, theirs.vectors))
    print(f"Ridge is {theirs.seconds / ours.seconds:.2f} times as fast; the lowest cosine is {least:.6f}")
    return 0 if ours.seconds <= theirs.seconds and least >= LEAST_COSINE else 1


if __name__ == "__main__":
    sys.exit(main())
