#!/usr/bin/env python3
"""Checks that an unloaded model gives its card back, and then answers a long conversation's next turn quickly.

    tools/check_reload.py build/ridge MODEL [--tokens 32768] [--meter COMMAND] [-- FLAGS FOR RIDGE]

It unloads the model as `ollama stop` does, three times. It exits with 1 if the driver then counts 100 MiB, a turn
rereads old tokens, or one takes over 3 s. The count is the kernel's, from /proc/PID/fdinfo. For a driver that has none,
--meter is a command that prints the card's used MiB, such as
'nvidia-smi --query-gpu=memory.used --format=csv,noheader,nounits'. Needs only the standard library.
"""

import argparse
import random
import re
import shlex
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from server_process import Json, Server

MOST_MIB = 100
MOST_SECONDS = 3


def counted_mib(server: Server) -> float:
    """In VRAM and in the RAM that the GPU maps. One client may have several descriptors."""
    clients = {}
    for file in Path(f"/proc/{server.process.pid}/fdinfo").iterdir():
        with suppress(OSError):
            text = file.read_text()
            if client := re.search(r"drm-client-id:\s*(\d+)", text):
                clients[client[1]] = sum(map(int, re.findall(r"drm-memory-(?:vram|gtt):\s*(\d+) KiB", text)))
    return sum(clients.values()) / 1024


def metered_mib(meter: str) -> float:
    return float(subprocess.check_output(shlex.split(meter), text=True).split()[0])


def long_message(server: Server, tokens: int) -> Json:
    chance, text = random.Random(1), ""
    while True:
        message = {
            "role": "user",
            "content": (text := text + "".join(chance.choices("abcdefgh  ", k=tokens // 64 + 1))),
        }
        if server.reply("/v1/messages/count_tokens", {"messages": [message]})["input_tokens"] >= tokens:
            return message


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ridge")
    parser.add_argument("model")
    parser.add_argument("--tokens", type=int, default=32768)
    parser.add_argument("--meter")
    own = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    given = parser.parse_args(sys.argv[1:own])
    before = metered_mib(given.meter) if given.meter else 0
    faults = []
    with Server([given.ridge, "serve", given.model, "--no-think", *sys.argv[own + 1 :]], patience=1800) as server:

        def held_mib() -> float:
            return metered_mib(given.meter) - before if given.meter else counted_mib(server)

        messages, known = [long_message(server, given.tokens)], 0
        for turn in range(4):
            start = time.monotonic()
            reply = server.reply("/v1/chat/completions", {"messages": messages, "max_tokens": 16, "temperature": 0})
            seconds, usage, loaded = time.monotonic() - start, reply["usage"], held_mib()
            cached = usage["prompt_tokens_details"]["cached_tokens"]
            server.reply("/api/generate", {"keep_alive": "0s"})
            unloading, left = time.monotonic() - start - seconds, held_mib()
            print(
                f"{usage['prompt_tokens']} tokens ({cached} cached) answered in {seconds:.2f} s with {loaded:.0f} MiB;"
                f" unloaded in {unloading:.2f} s, leaving {left:.0f} MiB",
                flush=True,
            )
            faults += ["the driver counts nothing for the loaded model; give --meter"] * (loaded <= left)
            faults += [f"{left:.0f} MiB stay on the card"] * (left >= MOST_MIB)
            faults += [f"{known - cached} tokens were reread"] * (cached < known)
            faults += [f"a turn took {seconds:.2f} s"] * (turn > 0 and seconds > MOST_SECONDS)
            messages += [reply["choices"][0]["message"], {"role": "user", "content": "Go on."}]
            known = usage["prompt_tokens"] - 16  # a template may rewrite how the reply was opened
        print(server.log(), file=sys.stderr)
    print(*faults or ["all is well"], sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
