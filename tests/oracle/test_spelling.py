"""A reply that the model spelt in its own way is not read again when a client sends it back."""

import json

import pytest
from api_cases import CLAUDE_TOOLS, FLAT_TOOLS, THINKING, TOOLS, xml_call
from hybrid_model import write_hybrid
from serving import STRICT_XML, Server, cached, user, write_reciter

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content | trim }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
)
# The template would space the thought, the text, the list and the calls otherwise.
CALLS = xml_call("edit", id="7", code="x", lines="[1,2]") + "\n" + xml_call("look", path="é")
ODD = f"Hm.</think>On it.\n{CALLS}"
QUESTION = user("[odd]")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    model = write_reciter(tmp_path_factory.mktemp("spelling") / "m.gguf", {"[odd]": ODD}, STRICT_XML.read_text())
    with Server(model, "-c", 2048) as running:
        yield running


def after_chat(reply):
    message = reply["choices"][0]["message"]
    for call in message["tool_calls"]:  # as a client that keeps them parsed
        call["function"]["arguments"] = json.dumps(json.loads(call["function"]["arguments"]), sort_keys=True)
    return [message, *({"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in message["tool_calls"])]


def after_response(reply):
    ids = [item["call_id"] for item in reply["output"] if "call_id" in item]
    return reply["output"] + [{"type": "function_call_output", "call_id": id, "output": "ok"} for id in ids]


def after_message(reply):
    ids = [block["id"] for block in reply["content"] if "id" in block]
    results = [{"type": "tool_result", "tool_use_id": id, "content": "ok"} for id in ids]
    return [{"role": "assistant", "content": reply["content"]}, user(results)]


def after_ollama(reply):
    return [reply["message"], *({"role": "tool", "content": "ok"} for _ in reply["message"]["tool_calls"])]


APIS = {
    "/v1/chat/completions": ("messages", {"tools": TOOLS}, after_chat),
    "/v1/responses": ("input", {"tools": FLAT_TOOLS}, after_response),
    "/v1/messages": ("messages", {"tools": CLAUDE_TOOLS, "thinking": THINKING, "max_tokens": 1500}, after_message),
    "/api/chat": ("messages", {"tools": TOOLS, "think": True, "stream": False}, after_ollama),
}


def counted(server, path, body):
    """The reply, and how many tokens it found cached, read and wrote."""
    names = ("prompt_tokens_cached_total", "prompt_tokens_computed_total", "generated_tokens_total")
    before = [server.metric(name) for name in names]
    reply = server.json(path, body)
    return reply, *(server.metric(name) - earlier for name, earlier in zip(names, before, strict=True))


@pytest.mark.parametrize("path", APIS)
def test_a_thought_and_calls_come_back_as_written(server, path):
    field, body, follow = APIS[path]
    question = user(f"{path} [odd]")
    reply, found, read, written = counted(server, path, body | {field: [question]})
    _, reused, _, _ = counted(server, path, body | {field: [question, *follow(reply)]})
    assert reused >= found + read + written - 1  # all but the stop token, unless that was read ahead


def test_an_edit_and_a_dropped_thought_reach_the_model(server):
    messages = [QUESTION, *after_chat(server.chat([QUESTION], tools=TOOLS))]

    def length(messages, **fields):
        return server.chat(messages, tools=TOOLS, max_tokens=0, **fields)["usage"]["prompt_tokens"]

    assert length(messages) < length(messages, cache_salt="stranger")
    edited = [QUESTION, messages[1] | {"content": "On it!"}, *messages[2:]]
    for changed in (edited, [*messages, user("And now?")]):
        assert length(changed) == length(changed, cache_salt="stranger")


def test_a_recurrent_model_reads_only_what_is_new_even_after_a_restart(tmp_path):
    model = write_hybrid(tmp_path / "hybrid.gguf", {"tokenizer.chat_template": CHATML})
    messages, known = [], 0
    for _ in range(2):
        with Server(model, "--state-dir", tmp_path / "state") as server:
            for _ in range(2):
                messages.append(user("abc"))
                reply = server.chat(messages, max_tokens=40, temperature=2, seed=len(messages))
                assert cached(reply) >= known
                known = reply["usage"]["total_tokens"] - 1  # the last token was drawn, but not read
                messages.append(reply["choices"][0]["message"])
            stranger = server.chat(messages[:-1], max_tokens=0, cache_salt="stranger")
            assert stranger["usage"]["prompt_tokens"] != reply["usage"]["prompt_tokens"]
