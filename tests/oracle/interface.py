"""Finds what scripts rely on: commands, flags, routes, and the names and kinds of JSON fields.

To add today's to the record, from which nothing is ever dropped: ./dev python tests/oracle/interface.py
"""

import json
import re
import tempfile
from pathlib import Path

from hybrid_model import write_hybrid
from program import Ridge
from serving import Server, user

RECORD = Path(__file__).parents[1] / "samples" / "interface.json"
KINDS = {bool: "flag", int: "number", float: "number", str: "text"}
CHAT = {"messages": [user("abc")], "max_tokens": 2, "options": {"num_predict": 2}}
GENERATORS = {
    "/v1/chat/completions": CHAT | {"logprobs": True, "top_logprobs": 1},
    "/v1/completions": {"prompt": "abc", "max_tokens": 2, "logprobs": 1},
    "/completion": {"prompt": "abc", "n_predict": 2},
    "/v1/responses": {"input": "abc", "max_output_tokens": 2},
    "/v1/messages": CHAT,
    "/api/chat": CHAT,
    "/api/generate": CHAT | {"prompt": "abc"},
}
OTHER_ROUTES = {"/v1/messages/count_tokens": CHAT, "/v1/responses/input_tokens": {"input": "abc"}, "/api/show": {}}
OTHER_ROUTES |= dict.fromkeys(["/health", "/v1/models", "/v1/models/any", "/api/tags", "/api/ps", "/api/version"])


def commands(ridge):
    return re.findall(r"^  ([a-z]+) ", ridge("--help").stdout, re.MULTILINE)


def flags(ridge, command):
    lists = re.findall(r"^ {2,11}(-[\w-]+(?:, +-[\w-]+)*)", ridge(command, "--help").stdout, re.MULTILINE)
    return re.findall(r"[\w-]+", " ".join(lists))


def fields(value, path=""):
    if path.endswith(".logprobs.top_logprobs[]"):  # whose members are named after tokens
        return {f"{path}:object"}
    if isinstance(value, dict):
        return {field for name, member in value.items() for field in fields(member, f"{path}.{name}")}
    if isinstance(value, list):
        return {field for item in value for field in fields(item, f"{path}[]")}
    return {f"{path}:{KINDS[type(value)]}"} if value is not None else set()


def printed_fields(ridge, model, folder):
    (text := folder / "text.txt").write_text("abc abc")
    (request := folder / "request.json").write_text(json.dumps(CHAT))
    small = ("--device", "cpu", "-p", 4, "-n", 2, "-r", 1)
    uses = {
        "run": (model, "abc", "-n", 2, "--device", "cpu"),
        "bench": (model, *small),
        "profile": (model, *small),
        "eval --logits": (folder / "logits.npy", model, "--text", text, "--device", "cpu"),
        "eval --against": (folder / "logits.npy", model, "--text", text, "--device", "cpu"),
        "tokenize": (model, "--text", text),
        "render": (model, request),
        "inspect": (model, "--device", "cpu"),
        "inspect --tensors": (model,),
        "convert": (model, folder / "model-Q8_0.gguf"),
    }
    printed = {use: ridge(*use.split(), *rest, "--json").stdout for use, rest in uses.items()}
    return {f"ridge {use} --json": fields(json.loads(line)) for use, line in printed.items()}


def served_fields(model):
    with Server(model, "-c", 256, "--temp", 0) as server:
        found = {path: fields(server.json(path, body)) for path, body in OTHER_ROUTES.items()}
        for path, body in GENERATORS.items():
            found[path] = fields(server.json(path, body | {"stream": False}))
            found[f"{path}, streamed"] = fields(server.events(path, body))
            found[f"{path}, refused"] = fields(server.json(path, b"{", status=400))
        found["/metrics"] = set(re.findall(r"^\w+", server.ask("/metrics").text, re.MULTILINE))
    return found


def present(ridge, folder):
    model = write_hybrid(folder / "model.gguf")
    found = {f"ridge {command}": set(flags(ridge, command)) for command in commands(ridge)}
    return found | printed_fields(ridge, model, folder) | served_fields(model)


def recorded():
    return {part: set(names.split()) for part, names in json.loads(RECORD.read_text()).items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record = recorded()
        for part, names in present(Ridge(Path(scratch)), Path(scratch)).items():
            record[part] = record.get(part, set()) | names
    RECORD.write_text(json.dumps({part: " ".join(sorted(record[part])) for part in sorted(record)}, indent=1) + "\n")
