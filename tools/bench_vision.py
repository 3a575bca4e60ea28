#!/usr/bin/env python3
"""Sends screenshots to `ridge serve` and llama.cpp's server, and compares the time that they take to encode one.

    tools/write_seeing_model.py seeing
    tools/bench_vision.py build/ridge seeing/model.gguf seeing/mmproj.gguf [--llama-server PATH] [--cpu] [--size WxH]

An image's time is that of its request, less that of a text of as many tokens. Exits with 1 unless Ridge is 1.5 times as
fast, another stream never pauses for more than a second, and the tower's room costs text under 3% of its speed. Needs
only the standard library.
"""

import argparse
import base64
import itertools
import os
import random
import string
import struct
import sys
import threading
import time
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from server_process import Json, Server

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
CONTEXT = 16384
LEAST_GAIN, LONGEST_PAUSE, LEAST_TEXT_SPEED = 1.5, 1.0, 0.97
TEXT_TESTS = {"prefill of 2048 tokens": (2048, 1), "decode of 256 tokens": (1, 256)}

Size = tuple[int, int]


def screenshot(size: Size) -> Json:
    """A request with a PNG of striped lines that no cache has seen."""
    width, height = size
    lines = [b"\0" + random.randbytes(3 * width) for _ in range(4)] + 12 * [b"\0" + b"\xff" * 3 * width]
    pixels = b"".join(itertools.islice(itertools.cycle(lines), height))
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(pixels), b"IEND"]
    png = b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + base64.b64encode(png).decode()}}
    return {"messages": [{"role": "user", "content": [image]}], "max_tokens": 1}


def text(tokens: int, reply: int) -> Json:
    """Qwen has a token for each digit. The reply is all "a", so that each of its tokens is sent at once."""
    prompt = "".join(random.choices(string.digits, k=tokens))
    return {"prompt": prompt, "max_tokens": reply, "ignore_eos": True, "logit_bias": {"64": 100}}


def timed(server: Server, path: str, body: Json) -> tuple[float, int]:
    """The seconds, and the prompt's tokens."""
    start = time.perf_counter()
    tokens = server.reply(path, body)["usage"]["prompt_tokens"]
    return time.perf_counter() - start, tokens


def image_seconds(name: str, server: Server, size: Size, runs: int) -> float:
    whole, tokens = min(timed(server, CHAT, screenshot(size)) for _ in range(runs + 1))
    plain, _ = min(timed(server, COMPLETIONS, text(tokens, 1)) for _ in range(runs + 1))
    print(f"{name:10} {tokens} tokens in {whole:.3f} s, of which the image takes {whole - plain:.3f} s", flush=True)
    return whole - plain


def longest_pause(server: Server, size: Size) -> float:
    """Of a stream while two screenshots are read. The first has the tower loaded."""
    requests = [screenshot(size), screenshot(size)]
    times: list[float] = []
    has_begun, is_over = threading.Event(), threading.Event()

    def listen() -> None:
        try:
            while True:
                for _ in server.events(COMPLETIONS, text(8, CONTEXT // 4)):
                    times.append(time.perf_counter())
                    has_begun.set()
                    if is_over.is_set():
                        return
        finally:
            has_begun.set()

    with ThreadPoolExecutor() as threads:
        stream = threads.submit(listen)
        has_begun.wait()
        try:
            for request in requests:
                server.reply(CHAT, request)
        finally:
            is_over.set()
        stream.result()
    return max(later - earlier for earlier, later in itertools.pairwise(times))


def text_seconds(command: Sequence[object], runs: int) -> list[float]:
    with Server(command, patience=900) as server:
        return [
            min(timed(server, COMPLETIONS, text(*lengths))[0] for _ in range(runs + 1))
            for lengths in TEXT_TESTS.values()
        ]


def parse_size(given: str) -> Size:
    width, height = given.split("x")
    return int(width), int(height)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ridge")
    parser.add_argument("model")
    parser.add_argument("mmproj")
    parser.add_argument("--llama-server", default="llama-server")
    parser.add_argument("--size", type=parse_size, default=(1920, 1080))
    parser.add_argument("--runs", type=int, default=5, help="of which the fastest counts")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--cpu", action="store_true")
    given = parser.parse_args()

    ridge = [given.ridge, "serve", given.model, "-c", CONTEXT, "--spec", "off", "-t", given.threads]
    ridge += ["--device", "cpu" if given.cpu else "vulkan", "--mmproj"]
    with Server([*ridge, given.mmproj], patience=900) as server:
        pause = longest_pause(server, given.size)
        ours = image_seconds("Ridge", server, given.size, given.runs)
    llama = [given.llama_server, "-m", given.model, "--mmproj", given.mmproj, "-c", CONTEXT, "-np", 1, "-ub", 2048]
    llama += ["-t", given.threads]
    llama += ["-ngl", 0, "--no-mmproj-offload"] if given.cpu else ["-ngl", 99]
    with Server(llama, patience=900) as server:
        theirs = image_seconds("llama.cpp", server, given.size, given.runs)
    print(f"Ridge encodes {theirs / ours:.2f} times as fast; another stream paused for at most {pause:.3f} s")

    without, beside = (text_seconds([*ridge, tower], given.runs) for tower in ("none", given.mmproj))
    speeds = [before / after for before, after in zip(without, beside, strict=True)]
    for name, speed in zip(TEXT_TESTS, speeds, strict=True):
        print(f"{name}: {speed:.1%} of the speed without a tower")
    return 0 if theirs >= LEAST_GAIN * ours and pause <= LONGEST_PAUSE and min(speeds) >= LEAST_TEXT_SPEED else 1


if __name__ == "__main__":
    sys.exit(main())
