#!/usr/bin/env python3
"""Checks that a fresh server answers its first request within 15% of the time of its second.

    tools/check_first_request.py build/ridge MODEL [FLAGS FOR RIDGE]

Each request has 8,000 random characters that no other shares, and a reply of 128 tokens.
"""

import random
import string
import sys
import time

from server_process import Server


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    seconds = []
    with Server([sys.argv[1], "serve", *sys.argv[2:], "--spec", "off"], patience=600) as server:
        for seed in range(3):
            prompt = "".join(random.Random(seed).choices(string.ascii_uppercase + string.digits, k=8000))
            start = time.monotonic()
            usage = server.reply("/v1/completions", {"prompt": prompt, "max_tokens": 128, "seed": seed})["usage"]
            seconds.append(time.monotonic() - start)
            print(f"{usage['prompt_tokens']} + {usage['completion_tokens']} tokens in {seconds[-1]:.3f} s", flush=True)
        print(server.log(), file=sys.stderr)
    print(f"the first took {seconds[0] / seconds[1]:.3f} times as long as the second")
    sys.exit(seconds[0] > 1.15 * seconds[1])


if __name__ == "__main__":
    main()
