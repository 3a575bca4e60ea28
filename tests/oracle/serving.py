"""A running `ridge serve`, and a model that recites scripts."""

import http.client
import json
import subprocess
import tempfile
import time
from pathlib import Path

import gguf_writer
import numpy as np
import pytest
from program import ROOT, Ridge
from rendering import SentRequests

STRICT_XML = Path(__file__).parent / "templates" / "strict_xml.jinja"
PUBLISHED = ROOT.parent / "shared" / "data" / "templates"
# An empty reply is not read ahead, so what the cache holds does not depend on timing.
SILENT = {"max_tokens": 0}
VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
LETTER_OF = {byte: chr(byte) for byte in VISIBLE}
LETTER_OF |= {byte: chr(256 + i) for i, byte in enumerate(sorted(set(range(256)) - set(VISIBLE)))}


def published(pattern):
    """The publishers' templates whose names match, as parameters. If none is at hand, the test shows as skipped."""
    absent = pytest.mark.skip(reason=f"needs {PUBLISHED / pattern}.jinja")
    return sorted(PUBLISHED.glob(f"{pattern}.jinja")) or [pytest.param(Path("published"), marks=absent)]


def with_published(own, name):
    """Our templates of these names, and the publisher's that they stand in for."""
    return [*map(STRICT_XML.with_stem, own), *published(name)]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Server:
    """Listens on a free port of the loopback address until the `with` block ends. Then `ridge render` must print the
    prompt of each request that it was sent.
    """

    def __init__(self, model, *arguments, device="cpu", program=Ridge.path, checks_prompts=True, **popen):
        self.sent, self.checks_prompts = SentRequests(model, arguments), checks_prompts and program == Ridge.path
        self.errors = tempfile.NamedTemporaryFile()  # noqa: SIM115
        command = [program, "serve", *filter(None, [model]), "--port", 0, "--json", "-t", 1]
        command += ["--device", device] if device else []
        popen = {"stdout": subprocess.PIPE, "stderr": self.errors} | popen
        self.process = subprocess.Popen([*map(str, [*command, *arguments])], **popen)
        line = self.process.stdout.readline()
        assert line, self.log()
        self.url = json.loads(line)["url"]
        self.port = int(self.url.rsplit(":", 1)[1])

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if self.process.returncode is None:
            self.process.kill() if failure else self.process.terminate()
            assert self.process.wait(60) == 0 or failure, self.log()
        if self.checks_prompts and not failure and self.sent.can_check():
            with Server(self.sent.model, "-n", 1, "-c", 32768, *self.sent.flags, checks_prompts=False) as fresh:
                self.sent.check(fresh)

    def log(self):
        return Path(self.errors.name).read_text()

    def send(self, path, body=None, headers=None, method=None):
        """The connection, with the request sent. A body that is not bytes goes as JSON."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        self.sent.add(path, data)
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
        return connection

    def ask(self, path, body=None, headers=None, method=None):
        """The response, with its body as `text`."""
        connection = self.send(path, body, headers, method)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def json(self, path, body=None, status=200, headers=None):
        response = self.ask(path, body, headers)
        assert response.status == status, response.text
        return json.loads(response.text)

    def events(self, path, body):
        response = self.ask(path, body | {"stream": True})
        assert response.status == 200, response.text
        lines = [line.removeprefix("data: ") for line in response.text.split("\n")]
        return [json.loads(line) for line in lines if line.startswith("{")]

    def chat(self, messages, **fields):
        return self.json("/v1/chat/completions", {"messages": messages} | fields)

    def metric(self, name):
        samples = dict(line.split() for line in self.ask("/metrics").text.splitlines() if line[0] != "#")
        return float(samples[f"ridge_{name}"])


def cached(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def user(content):
    return {"role": "user", "content": content}


def write_reciter(path, scripts, template, markers=()):
    """A real model that, greedily, answers a prompt that holds a script's cue with that script. Without a cue it writes
    "!" for ever. Of several cues the one that is listed last wins.

    Each piece of five bytes is a token of its own, whose embedding predicts the next; so the cuts fall inside tags
    and characters. Uniform attention carries the cue to the prompt's end, where it chooses the first piece.
    """
    tokens = [*LETTER_OF.values(), "~~", "<|im_start|>", "<|im_end|>", *markers, *scripts]
    kinds = [1] * 257 + [3] * (2 + len(markers)) + [4] * len(scripts)
    end = tokens.index("<|im_end|>")
    width = 384
    embedding, output = np.zeros((2, 768, width), np.float32)
    value, mix = np.zeros((32, width), np.float32), np.zeros((width, 32), np.float32)
    free = iter(range(1, width))
    for number, (cue, script) in enumerate(scripts.items()):
        said, heard = next(free), next(free)
        embedding[tokens.index(cue), said] = 1
        value[number, said] = 1.5**number / 1.5 ** len(scripts) / width**0.5
        mix[heard, number] = 1
        data = script if isinstance(script, bytes) else script.encode()
        starts = range(0, len(data) - 1, 5)
        for start in starts:
            output[len(tokens), heard] = 1
            heard = next(free)
            embedding[len(tokens), heard] = 1
            tokens.append("".join(LETTER_OF[byte] for byte in data[start : None if start == starts[-1] else start + 5]))
        output[end, heard] = 1
    embedding[~embedding.any(axis=1), 0] = 1

    ones = np.ones(width, np.float32)
    tensors = {"token_embd": embedding[: len(tokens)], "output": output[: len(tokens)], "output_norm": ones}
    tensors |= {"blk.0.attn_norm": ones, "blk.0.ffn_norm": ones, "blk.0.attn_v": value, "blk.0.attn_output": mix}
    tensors |= {f"blk.0.{name}": 0 * value for name in ("attn_q", "attn_k", "ffn_gate", "ffn_up")}
    tensors["blk.0.ffn_down"] = 0 * mix
    shape = {
        "block_count": 1,
        "context_length": 131072,
        "embedding_length": width,
        "feed_forward_length": 32,
        "attention.head_count": 1,
        "attention.head_count_kv": 1,
        "attention.key_length": 32,
        "attention.value_length": 32,
        "attention.layer_norm_rms_epsilon": 1e-9,
        "rope.dimension_count": 32,
    }
    keys = {f"llama.{key}": setting for key, setting in shape.items()} | {
        "general.architecture": "llama",
        "general.sampling.temp": 0.0,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "qwen35",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": kinds + [1] * (len(tokens) - len(kinds)),
        "tokenizer.ggml.merges": ["~ ~"],
        "tokenizer.ggml.eos_token_id": end,
        "tokenizer.chat_template": template,
    }
    gguf_writer.write(path, keys, {f"{name}.weight": values for name, values in tensors.items()})
    return path
