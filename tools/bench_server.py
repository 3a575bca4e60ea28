#!/usr/bin/env python3
"""Measures `ridge serve` as its clients see it, beside `ridge bench` and llama.cpp's server.

    tools/bench_server.py build/ridge MODEL.gguf [--llama-server PATH] [-- RIDGE FLAGS...]

Prints each figure with its target, and exits with 1 if one is missed. Needs only the standard library.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from server_process import Json, Server

STREAMS = 8
TURN_TOKENS = 200
RECORD = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 40},
        "count": {"type": "integer", "minimum": 0, "maximum": 9999},
        "kind": {"enum": ["file", "folder", "link"]},
    },
    "required": ["name", "count", "kind"],
    "additionalProperties": False,
}
RECORDS = {
    "type": "json_schema",
    "json_schema": {"name": "r", "schema": {"type": "array", "items": RECORD, "minItems": 64}},
}


class Stream(NamedTuple):
    start: float
    first: float
    end: float
    usage: Json


def stream(server: Server, path: str, body: Json) -> Stream:
    settings = {"temperature": 0, "ignore_eos": True, "stream_options": {"include_usage": True}}
    start, first, usage = time.perf_counter(), 0.0, Json()
    for event in server.events(path, settings | body):
        if "error" in event:
            raise RuntimeError(event["error"])
        for choice in event["choices"]:
            delta = choice.get("delta", choice)
            has_token = delta.get("text") or delta.get("content") or delta.get("reasoning_content")
            if not first and (has_token or choice.get("finish_reason")):
                first = time.perf_counter()
        usage = event.get("usage") or usage
    return Stream(start, first, time.perf_counter(), usage)


def decode_rate(server: Server, streams: int, tokens: int, runs: int, extra: Json | None = None) -> float:
    """Tokens a second of all streams together, from the earliest first token to the last token. One run warms up."""
    rates = []
    for run in range(runs + 1):
        bodies = [
            {"prompt": f"{number}, {run}: go on", "max_tokens": tokens} | (extra or {}) for number in range(streams)
        ]
        with ThreadPoolExecutor(streams) as pool:
            done = list(pool.map(lambda body: stream(server, "/v1/completions", body), bodies))
        if any(one.usage["completion_tokens"] != tokens for one in done):
            raise RuntimeError(f"a stream ended before its {tokens} tokens: {[one.usage for one in done]}")
        rates.append(streams * (tokens - 1) / (max(one.end for one in done) - min(one.first for one in done)))
    return statistics.median(rates[1:])


def turn_latencies(server: Server, depth: int, turns: int) -> list[float]:
    """Milliseconds from sending a chat's next turn, the whole history included, to its first token."""
    line = "alpha beta gamma\n"

    def count(lines: int) -> int:
        body = {"messages": [{"role": "user", "content": line * lines}]}
        return int(server.reply("/v1/messages/count_tokens", body)["input_tokens"])

    tokens_a_line = (count(101) - count(1)) / 100
    history = [{"role": "user", "content": line * (int(depth / tokens_a_line) + 1)}]
    cold = stream(server, "/v1/chat/completions", {"messages": history, "max_tokens": 1})
    print(f"cold prompt: {cold.usage['prompt_tokens']} tokens in {cold.first - cold.start:.2f} s", flush=True)
    latencies = []
    for _ in range(turns):
        time.sleep(0.1)
        history.append({"role": "assistant", "content": "Yes."})
        history.append({"role": "user", "content": line * round(TURN_TOKENS / tokens_a_line)})
        turn = stream(server, "/v1/chat/completions", {"messages": history, "max_tokens": 1})
        cached = turn.usage["prompt_tokens_details"]["cached_tokens"]
        latencies.append(1000 * (turn.first - turn.start))
        print(f"turn: {cached} cached, {turn.usage['prompt_tokens'] - cached} new, {latencies[-1]:.1f} ms", flush=True)
        if cached < depth:
            raise RuntimeError("the history was not cached")
    return latencies


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ridge")
    parser.add_argument("model")
    parser.add_argument("flags", nargs="*", help="for both `ridge serve` and `ridge bench`")
    parser.add_argument("--llama-server")
    parser.add_argument("--depth", type=int, default=32768)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_intermixed_args()
    tokens, runs = given.tokens, given.runs

    command = [
        given.ridge,
        "bench",
        given.model,
        "-p",
        0,
        "-n",
        tokens,
        "-r",
        runs,
        "--temp",
        0,
        "--json",
        *given.flags,
    ]
    bench = json.loads(subprocess.check_output([str(word) for word in command]))[0]["tokens_per_second"]
    with Server(
        [given.ridge, "serve", given.model, "--parallel", STREAMS, "-c", given.depth + 4096, *given.flags]
    ) as server:
        one = decode_rate(server, 1, tokens, runs)
        bound = decode_rate(server, 1, tokens, runs, {"response_format": RECORDS})
        many = decode_rate(server, STREAMS, tokens, runs)
        print(
            f"tok/s: bench {bench:.1f}, one stream {one:.1f}, with a schema {bound:.1f}, {STREAMS} streams {many:.1f}"
        )
        latency = statistics.median(turn_latencies(server, given.depth, 5))

    results = [
        ("first token of a turn, median ms", latency, latency <= 150, "at most 150"),
        (f"{STREAMS} streams / one", many / one, many >= 4.8 * one, "at least 4.8"),
        ("one stream / bench", one / bench, one >= 0.95 * bench, "at least 0.95"),
        ("with a schema / bench", bound / bench, bound >= 0.85 * bench, "at least 0.85"),
    ]
    try:
        if given.llama_server:
            with Server([given.llama_server, "-m", given.model, "-ngl", 99, "-np", STREAMS, "-c", 8192]) as peer:
                peer_many = decode_rate(peer, STREAMS, tokens, runs)
            print(f"tok/s: llama-server, {STREAMS} streams {peer_many:.1f}")
            results.append(
                (f"{STREAMS} streams / llama-server's", many / peer_many, many >= 1.5 * peer_many, "at least 1.5")
            )
    finally:
        for name, figure, is_met, target in results:
            print(f"{name:34}{figure:8.2f}  {target:14}{'' if is_met else 'MISSED'}")
    return 0 if all(is_met for _, _, is_met, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())
