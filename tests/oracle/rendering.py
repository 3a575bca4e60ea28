"""Holds `ridge render` against the prompt that a server really reads, for the requests that the tests send."""

import json
import math
import subprocess
from pathlib import Path

from program import Ridge

ROUTES = ("/completions", "/responses", "/messages", "/api/chat", "/api/generate")
# Longer prompts and larger models are about something else, and would take long to read again.
LONGEST_BODY = 16384
LARGEST_MODEL = 16 << 20


def render(model, path, body, *flags):
    """The prompt's text and tokens."""
    command = [Ridge.path, "render", model, "-", "--route", path, "--json", *map(str, flags)]
    done = subprocess.run(command, input=json.dumps(body), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def prompt_flags(arguments):
    """Those of a server's flags that shape its prompts."""
    words = [*map(str, arguments)]
    return [
        word
        for before, word in zip(["", *words], words, strict=False)
        if word in ("--think", "--no-think", "--template", "--mmproj") or before in ("--template", "--mmproj")
    ]


def stamp(model):
    path = Path(model or "")
    return path.stat().st_mtime_ns if path.is_file() and path.stat().st_size <= LARGEST_MODEL else None


class SentRequests:
    """The distinct requests with a prompt that one server was sent."""

    most = None  # the quick tier checks only so many of them, evenly spread

    def __init__(self, model, arguments):
        self.model, self.flags, self.stamp = model, prompt_flags(arguments), stamp(model)
        self.bodies = {}

    def add(self, path, data):
        if not path.endswith(ROUTES) or not data or len(data) > LONGEST_BODY:
            return
        try:
            body = json.loads(data)
        except (ValueError, RecursionError):
            return
        if isinstance(body, dict):
            self.bodies[path, bytes(data)] = body

    def can_check(self):
        return self.bodies and self.stamp and self.stamp == stamp(self.model)

    def check(self, server):
        """`server` is a fresh one for the same model, with `flags`, which ends every reply at its first token.

        Under a salt of its own, each request leaves exactly its prompt in the cache. Tokens are that prompt if they are
        as many, and the cache has all of them. Returns how many requests had a prompt.
        """
        checked = 0
        stride = math.ceil(len(self.bodies) / self.most) if self.most else 1
        for number, ((path, _), body) in enumerate([*self.bodies.items()][::stride]):
            salt = {"cache_salt": f"render {number}"}
            before = server.metric("prompt_tokens_computed_total")
            server.ask(path, body | salt)
            length = server.metric("prompt_tokens_computed_total") - before
            if length == 0:
                continue
            tokens = render(self.model, path, body, *self.flags)["tokens"]
            usage = server.json("/v1/completions", {"prompt": [*tokens, 0]} | salt)["usage"]
            assert len(tokens) == length == usage["prompt_tokens_details"]["cached_tokens"], (path, body)
            checked += 1
        return checked
