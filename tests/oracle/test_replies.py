"""How a model's own output becomes thinking, text and calls, through `serve` and `run`."""

import json

import gguf
import gguf_writer
import pytest
from serving import STRICT_XML, Server, user, wait_for, write_reciter

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)
# As Qwen3-Instruct-2507, which never thinks.
PAST_THOUGHTS = CHATML.replace(
    "{{ m.content }}", "{% if m.reasoning_content %}<think></think>{% endif %}{{ m.content }}"
)
MISTRAL = CHATML.replace(
    "{{ m.content }}",
    "{{ m.content }}{% for c in m.tool_calls %}"
    "[TOOL_CALLS]{{ c.function.name }}[ARGS]{{ c.function.arguments|tojson }}{% endfor %}",
)
CALL = "<tool_call>\n<function=shell>\n<parameter=command>\nrm a\n</parameter>\n</function>\n</tool_call>"
COMMAND = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
SET = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}
END = 258  # the reciter's <|im_end|>
SCRIPTS = {
    "<mused>": f"I could write {CALL} but no.\n</think>\n\nMay I?",
    "<unclosed>": f"I need it.\n{CALL}",
    "<fenced>": f"Hm.\n</think>\n\nIt is:\n```xml\n{CALL}\n```\nNot run.",
    "<bare>": 'So.\n</think>\n\n```json\n{"name": "shell", "arguments": {"command": "rm a"}}\n```',
    "<set>": "A set.\n</think>\n\n[1, 2, 3]",
}


def tools(parameters=COMMAND, **more):
    return [{"type": "function", "function": {"name": "shell", "parameters": parameters} | more}]


def parts(choice):
    message = choice["message"]
    calls = [json.loads(call["function"]["arguments"]) for call in message.get("tool_calls") or []]
    return message.get("reasoning_content") or "", message.get("content") or "", calls


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    return write_reciter(tmp_path_factory.mktemp("replies") / "thinker.gguf", SCRIPTS, STRICT_XML.read_text())


@pytest.fixture(scope="module")
def server(thinker):
    with Server(thinker, "--think") as running:
        yield running


def ask(server, cue, **fields):
    return server.chat([user(cue)], **{"max_tokens": 100} | fields)["choices"][0]


@pytest.mark.parametrize(
    "cue, expected",
    [
        ("<mused>", (f"I could write {CALL} but no.", "May I?", [])),
        ("<unclosed>", ("I need it.", "", [{"command": "rm a"}])),
        ("<fenced>", ("Hm.", f"It is:\n```xml\n{CALL}\n```\nNot run.", [])),
        ("<bare>", ("So.", "", [{"command": "rm a"}])),
    ],
)
def test_only_a_call_that_is_meant_is_delivered(server, cue, expected):
    choice = ask(server, cue, tools=tools())
    assert parts(choice) == expected
    assert choice["finish_reason"] == ("tool_calls" if expected[2] else "stop")


def test_a_limit_makes_no_quoted_call_real(server):
    tokens = len(f"I could write {CALL}") // 5
    for limit in (tokens - 1, tokens, tokens + 1):
        choice = ask(server, "<mused>", tools=tools(), max_tokens=limit)
        assert choice["finish_reason"] == "length" and parts(choice)[2] == []


@pytest.mark.parametrize("fields", [{}, {"tools": tools()}])
def test_a_model_that_wants_to_stop_in_its_thought_still_answers(server, fields):
    choice = ask(server, "<mused>", logit_bias={END: 100}, **fields)
    thought, answer, _ = parts(choice)
    assert (thought, choice["finish_reason"]) == ("I could write <", "stop") and answer


def test_run_does_not_end_inside_a_thought(ridge, thinker):
    reply = ridge("run", thinker, "<unclosed>", "--think", "-n", 40, "--device", "cpu", "-t", 1).stdout
    assert reply.startswith(SCRIPTS["<unclosed>"]) and reply.removeprefix(SCRIPTS["<unclosed>"]).strip()


def test_a_keyword_is_passed_over_with_a_line_in_the_log_unless_strict(server):
    def answer_format(**more):
        return {"type": "json_schema", "json_schema": {"name": "set", "schema": SET} | more}

    assert parts(ask(server, "<set>", response_format=answer_format()))[1] == "[1, 2, 3]"
    wait_for(lambda: "cannot be enforced in a schema: uniqueItems" in server.log())
    strict_tools = tools({"type": "object", "properties": {"a": SET}}, strict=True)
    for fields in ({"response_format": answer_format(strict=True)}, {"tools": strict_tools}):
        refusal = server.json("/v1/chat/completions", {"messages": [user("<set>")]} | fields, status=400)
        assert "uniqueItems" in refusal["error"]["message"]


@pytest.mark.parametrize("template", [CHATML, PAST_THOUGHTS])
def test_a_template_that_asks_for_no_thought_gets_none_but_may_have_one_read(tmp_path, template):
    scripts = {"<plain>": "As it was.", "<thinks>": "<think>\nHm.\n</think>\n\nYes.", "</think>": "One was added."}
    with Server(write_reciter(tmp_path / "direct.gguf", scripts, template)) as server:
        for fields in ({}, {"enable_thinking": False}):
            assert parts(ask(server, "<plain>", **fields)) == ("", "As it was.", [])
            assert parts(ask(server, "<thinks>", **fields)) == ("Hm.", "Yes.", [])
        assert "thinking" not in server.json("/api/show", {})["capabilities"]


def test_mistrals_calls_are_delivered(tmp_path):
    scripts = {
        "<named>": 'So.[TOOL_CALLS]shell[CALL_ID]abc123[ARGS]{"command": "a"}[TOOL_CALLS]shell[ARGS]{"command": "b"}',
        "<listed>": '[TOOL_CALLS][{"name": "shell", "arguments": {"command": "a"}, "id": "abcDEF123"}]',
    }
    with Server(write_reciter(tmp_path / "mistral.gguf", scripts, MISTRAL)) as server:
        assert parts(ask(server, "<named>", tools=tools())) == ("", "So.", [{"command": "a"}, {"command": "b"}])
        assert parts(ask(server, "<listed>", tools=tools(), tool_choice="required")) == ("", "", [{"command": "a"}])


def test_presence_counts_the_whole_reply_and_not_the_prompt(server):
    # Without a cue all logits are equal, so the first token that has no penalty is drawn.
    body = {"prompt": '!"#', "max_tokens": 90, "presence_penalty": 1}
    assert server.json("/v1/completions", body)["choices"][0]["text"] == "".join(map(chr, range(33, 123)))


def test_a_suppressed_token_is_never_drawn(ridge, thinker, tmp_path):
    reader = gguf.GGUFReader(thinker)
    keys = {name: field.contents() for name, field in reader.fields.items() if not name.startswith("GGUF.")}
    model = tmp_path / "suppressing.gguf"
    tensors = {tensor.name: tensor.data for tensor in reader.tensors}
    gguf_writer.write(model, keys | {"tokenizer.ggml.suppress_tokens": [0, 1]}, tensors)
    assert ridge("run", model, "a", "--raw", "-n", 3, "--device", "cpu", "-t", 1).stdout == "###\n"
    with Server(model) as server:
        body = {"prompt": "a", "max_tokens": 3, "logit_bias": {0: 100}}
        assert server.json("/v1/completions", body)["choices"][0]["text"] == "###"
