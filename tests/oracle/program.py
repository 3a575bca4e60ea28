"""Runs the built program."""

import os
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]


class Ridge:
    """Runs build/ridge, or another build at `path`."""

    path = ROOT / "build" / "ridge"

    def __init__(self, scratch, path=path):
        self.scratch, self.path = scratch, path

    def __call__(self, *arguments, stdin="", env=None, status=0, timeout=600):
        """The finished process, which must exit with `status`. In `env`, None removes a variable."""
        variables = {name: str(value) for name, value in {**os.environ, **(env or {})}.items() if value is not None}
        done = subprocess.run(
            [self.path, *map(str, arguments)], input=stdin.encode(), capture_output=True, env=variables, timeout=timeout
        )
        # Text mode would rewrite carriage returns.
        done.stdout, done.stderr = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
        assert done.returncode == status, done.stderr
        return done

    def refusal(self, *arguments, **options):
        """The one line, "cause; remedy", with which bad input must be refused."""
        done = self(*arguments, status=2, **options)
        lines = done.stderr.splitlines()
        assert done.stdout == "" and len(lines) == 1 and "; " in lines[0], done.stderr
        return lines[0]

    def logits(self, model, tokens, *arguments):
        """A row of logits for each token."""
        given, result = self.scratch / "input.tokens", self.scratch / "logits.npy"
        given.write_text(" ".join(str(int(token)) for token in tokens))
        result.unlink(missing_ok=True)
        self("eval", model, "--tokens", given, "--logits", result, *arguments)
        return np.load(result)
