"""What the tests of the APIs share: scripts for the reciting model, tools, and the official clients."""

import json

import anthropic
import ollama
import openai
from rendering import render
from serving import STRICT_XML, Server, write_reciter

THOUGHT = "Hm, naïve 世界 🙂."
TEXT = "Héllo 🙂, wörld 世界. END of it."
CODE = '    if x:\n\treturn "a\\b" </p>\n'
EDIT = {"count": 7, "code": CODE, "id": "007", "lines": [1, 2], "mode": None}
PLACE = {"city": "Zürich", "size": 3}


def xml_call(name, **arguments):
    values = {key: value if isinstance(value, str) else json.dumps(value) for key, value in arguments.items()}
    members = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"<tool_call>\n<function={name}>\n{members}</function>\n</tool_call>"


CALLS = xml_call("edit", **EDIT) + "\n" + xml_call("look", path="é")
SCRIPTS = {
    "[text]": TEXT,
    "[think]": f"{THOUGHT}\n</think>\n\n{TEXT}",
    "[json]": json.dumps(PLACE, ensure_ascii=False),
    "[stray]": b"a \xff\xc3 <tool_call> </think> b",
    "[early]": "Let me.\n" + xml_call("look", path="x"),
    "[search]": xml_call("tool_search", path="p"),
    "[patch]": xml_call("patch", input="*** a\n b") + "\n" + xml_call("files__look", path="y"),
    "[calls]": f"{THOUGHT}\n</think>\n\nOn it.\n\n{CALLS}",
    "[result]": "Seen.\n</think>\n\nAll done.",
}
SCHEMAS = {
    "edit": {
        "type": "object",
        "properties": {
            "id": {"type": "string"},
            "code": {"type": "string"},
            "lines": {"type": "array", "items": {"type": "integer"}},
            "mode": {"type": ["string", "null"]},
            "count": {"type": "integer"},
        },
        "required": ["id", "code"],
    },
    "look": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": schema}} for name, schema in SCHEMAS.items()]
FLAT_TOOLS = [{"type": "function", **tool["function"], "strict": False} for tool in TOOLS]
CLAUDE_TOOLS = [{"name": name, "input_schema": schema} for name, schema in SCHEMAS.items()]
EXPECTED_CALLS = [("edit", EDIT), ("look", {"path": "é"})]
PLACE_SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "maxLength": 12},
        "size": {"type": "integer", "minimum": 0, "maximum": 9},
    },
    "required": ["city", "size"],
    "additionalProperties": False,
}
CONTEXT = 2048
THINKING = {"type": "enabled", "budget_tokens": 1024}
OPEN = "<|im_start|>assistant\n<think>\n"
CLOSED = OPEN + "\n</think>\n\n"
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def serve_scripts(folder):
    return Server(write_reciter(folder / "reciter.gguf", SCRIPTS, STRICT_XML.read_text()), "-c", CONTEXT)


def clients(server):
    # The strict clients check each reply against the types generated from the API's specification.
    options = {"api_key": "none", "max_retries": 0, "_strict_response_validation": True}
    hooks = {"event_hooks": {"request": [lambda request: server.sent.add(request.url.path, request.content)]}}
    return (
        openai.OpenAI(base_url=f"{server.url}/v1", http_client=openai.DefaultHttpxClient(**hooks), **options),
        anthropic.Anthropic(base_url=server.url, http_client=anthropic.DefaultHttpxClient(**hooks), **options),
        ollama.Client(server.url, **hooks),
    )


def turns(*pairs):
    return "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in pairs)


def assert_prompt(server, path, body, expected):
    """This model caches token by token, so a request is all but wholly cached only if it is the expected prompt."""
    length = server.json("/v1/completions", {"prompt": expected, "max_tokens": 0})["usage"]["prompt_tokens"]
    limits = {"max_tokens": 0, "max_output_tokens": 0, "options": {"num_predict": 0}, "stream": False}
    before = server.metric("prompt_tokens_cached_total")
    reply = server.json(path, body | limits)
    usage = reply.get("usage", reply)
    names = ("prompt_tokens", "input_tokens", "cache_read_input_tokens", "prompt_eval_count")
    assert sum(usage.get(name, 0) for name in names) == length
    assert server.metric("prompt_tokens_cached_total") - before == length - 1
    assert render(server.sent.model, path, body, *server.sent.flags)["prompt"] == expected


def said(role, content, **more):
    return {"role": role, "content": content} | more


def looking(*arguments):
    calls = [{"id": f"c{i}", "function": {"name": "look", "arguments": given}} for i, given in enumerate(arguments)]
    return said("assistant", None, tool_calls=calls)


def looked(*calls):
    return "assistant", "<think>\n\n</think>\n\n" + "".join(xml_call("look", **call) for call in calls)
