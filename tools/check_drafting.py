"""Measures what drafting costs on a real GPU, and whether a server turns that into speed. Needs numpy and gguf.

python3 tools/check_drafting.py MODEL DRAFTER [--ridge build/ridge] [--parts rounds,prefill,auto,http] [-- FLAGS]

Both files are GGUFs, and may have random weights; tools/write_drafter.py writes such a drafter. The model needs an MTP
head. The `http` part copies both into --work, and scripts the copies to agree. That tests the machinery, and says
nothing about a trained drafter.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agreeing_weights import SAMPLING, make_agree
from server_process import Json, Server

BLOCK_DRAFTS = 7
HEAD_DRAFTS = 3
SAMPLING_FLAGS = ["--temp", 1, "--top-k", SAMPLING["top_k"], "--top-p", 1, "--min-p", 0, "--presence-penalty", 0]
# A random model then never repeats itself, so that lookup has nothing to offer.
SCATTERED = ["--temp", 2, "--top-k", 40, "--top-p", 1, "--seed", 1]


def break_even(cost: float, drafts: int) -> float:
    """The chance of each draft at which a round of `cost` plain steps yields as many tokens."""
    return next(a / 100 for a in range(101) if a == 100 or sum((a / 100) ** i for i in range(drafts + 1)) >= cost)


def round_seconds(row: Json) -> float:
    return float(row["speculation"]["tokens_per_pass"] / row["tokens_per_second"])


def metric(server: Server, name: str) -> float:
    lines = server.ask("/metrics")[1].decode().splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(f"ridge_{name} "))


class Checker:
    def __init__(self, options: argparse.Namespace, flags: list[str]) -> None:
        self.options = options
        self.flags = flags
        self.failures = 0

    def bench(self, model: Path, *flags: object) -> list[Json]:
        command = [self.options.ridge, "bench", model, "-r", self.options.repetitions, "--json", *flags, *self.flags]
        rows: list[Json] = json.loads(subprocess.check_output([str(word) for word in command]))
        return rows

    def compare(self, spec: object, *flags: object) -> list[tuple[Json, Json]]:
        """Each test without drafts and with them."""
        rows = self.bench(self.options.model, "--spec", f"off,{spec}", *SCATTERED, *flags)
        return list(zip(rows[: len(rows) // 2], rows[len(rows) // 2 :], strict=True))

    def verdict(self, passed: bool, text: str) -> None:
        self.failures += not passed
        print(f"{'ok  ' if passed else 'FAIL'} {text}", flush=True)

    def judge_round(self, source: str, drafts: int, plain: Json, drafted: Json, limit: float) -> None:
        counts = drafted["speculation"]
        cost = round_seconds(drafted) / round_seconds(plain)
        share = counts[source]["drafted"] / drafts / counts["passes"]
        self.verdict(
            cost <= limit and share > 0.9,
            f"a round of {drafts} {source} drafts at depth {plain['depth']} costs {cost:.2f} plain steps "
            f"(limit {limit}; {share:.0%} of the rounds were such), "
            f"and pays from an acceptance of {break_even(cost, drafts):.0%}",
        )

    def rounds(self) -> None:
        decode = ("-p", 0, "-n", self.options.tokens)
        block = ("--drafter", self.options.drafter, "--mtp", "none", "-d", f"0,{self.options.depth}")
        for pair, limit in zip(self.compare(BLOCK_DRAFTS, *decode, *block), (1.7, 1.8), strict=True):
            self.judge_round("drafter", BLOCK_DRAFTS, *pair, limit)
        self.judge_round("mtp", HEAD_DRAFTS, *self.compare(HEAD_DRAFTS, *decode, "--drafter", "none")[0], 1.45)

    def prefill(self) -> None:
        tests = ("-p", self.options.prompt, "-n", 0, "--drafter", self.options.drafter, "--mtp", "none")
        [(plain, fed)] = self.compare(BLOCK_DRAFTS, *tests)
        slower = plain["tokens_per_second"] / fed["tokens_per_second"] - 1
        self.verdict(slower <= 0.06, f"feeding the drafter slows prefill by {slower:.1%} (limit 6%)")

    def auto(self) -> None:
        for name, head in (("the drafter", ("--mtp", "none")), ("the drafter and the MTP head", ())):
            tests = ("-p", 0, "-n", self.options.tokens, "--drafter", self.options.drafter, *head)
            [(plain, adapting)] = self.compare("auto", *tests)
            ratio = adapting["tokens_per_second"] / plain["tokens_per_second"]
            self.verdict(ratio >= 0.97, f"auto with {name} runs at {ratio:.3f} of off (limit 0.97)")

    def served_speed(self, server: Server, tokens: int) -> float:
        """From a streamed reply's first token to its last."""
        body = {"prompt": "a", "max_tokens": tokens + 1, "ignore_eos": True, "seed": 1} | SAMPLING
        times = [time.perf_counter() for _ in server.events("/v1/completions", body)]
        return tokens / (times[-1] - times[0])

    def http(self) -> None:
        tokens = 4 * self.options.tokens
        with tempfile.TemporaryDirectory(dir=self.options.work) as folder:
            model = shutil.copyfile(self.options.model, Path(folder) / "model.gguf")
            drafter = shutil.copyfile(self.options.drafter, Path(folder) / "drafter.gguf")
            make_agree(model, drafter)
            drafting = ["--drafter", drafter, "--mtp", "none"]
            [row] = self.bench(model, "--spec", BLOCK_DRAFTS, "-p", 0, "-n", tokens, *drafting, *SAMPLING_FLAGS)
            predicted = (BLOCK_DRAFTS + 1) / round_seconds(row)
            for spec in (BLOCK_DRAFTS, "auto"):
                serve = [self.options.ridge, "serve", model, "-c", 2 * tokens, "--spec", spec, *drafting, *self.flags]
                with Server(serve, patience=1200) as server:
                    speeds = [self.served_speed(server, tokens) for _ in range(self.options.repetitions + 1)]
                    tokens_a_pass = metric(server, "generated_tokens_total") / metric(server, "decode_passes_total")
                speed = statistics.median(speeds[1:])
                self.verdict(
                    abs(speed / predicted - 1) <= 0.1,
                    f"--spec {spec} over HTTP gives {tokens_a_pass:.2f} tokens a pass and {speed:.1f} tok/s, "
                    f"{speed / predicted:.3f} of the {predicted:.1f} "
                    f"that a round of {1e3 * round_seconds(row):.2f} ms predicts (limit 10%)",
                )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("drafter", type=Path)
    parser.add_argument("--ridge", default="build/ridge")
    parser.add_argument("--parts", default="rounds,prefill,auto,http")
    parser.add_argument("--depth", type=int, default=65536, help="of the deep round")
    parser.add_argument("--prompt", type=int, default=4096, help="tokens of prefill")
    parser.add_argument("--tokens", type=int, default=128, help="of a timed reply")
    parser.add_argument("--repetitions", type=int, default=3)
    parser.add_argument("--work", help="a folder with room for a copy of both files")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options = parser.parse_args(sys.argv[1:split])
    checker = Checker(options, sys.argv[split + 1 :])
    parts = {"rounds": checker.rounds, "prefill": checker.prefill, "auto": checker.auto, "http": checker.http}
    for part in options.parts.split(","):
        parts[part]()
    return min(checker.failures, 1)


if __name__ == "__main__":
    sys.exit(main())
