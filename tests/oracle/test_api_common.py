"""What all the APIs do alike, on a model that recites scripts and on a real one."""

import json
import random

import anthropic
import jsonschema
import ollama
import openai
import pytest
from api_cases import (
    CLAUDE_TOOLS,
    CONTEXT,
    FLAT_TOOLS,
    IMAGE,
    OPEN,
    PLACE,
    PLACE_SCHEMA,
    SCRIPTS,
    THINKING,
    TOOLS,
    assert_prompt,
    clients,
    looked,
    looking,
    said,
    turns,
)
from serving import Server, cached, user


def structured_replies(server, question):
    gpt, claude, llama = clients(server)
    shape = {"name": "place", "schema": PLACE_SCHEMA, "strict": True}
    request = {"model": "any", "messages": [user(question)]}
    chat_format = {"type": "json_schema", "json_schema": shape}
    text_format = {"format": {"type": "json_schema", **shape}}
    claude_format = {"output_config": {"format": {"type": "json_schema", "schema": PLACE_SCHEMA}}}
    texts = [
        gpt.chat.completions.create(**request, reasoning_effort="none", response_format=chat_format)
        .choices[0]
        .message.content,
        gpt.responses.create(model="any", input=question, reasoning={"effort": "none"}, text=text_format).output_text,
        claude.messages.create(**request, max_tokens=200, extra_body=claude_format).content[0].text,
        llama.chat(**request, think=False, format=PLACE_SCHEMA).message.content,
    ]
    return [json.loads(text) for text in texts]


def test_structured_output(server):
    assert structured_replies(server, "[json]") == [PLACE] * 4


def test_errors_have_each_apis_form(server):
    """A prompt that is too long is refused before any stream, with both counts, in words that agents know."""
    gpt, claude, llama = clients(server)
    long = {"model": "any", "messages": [user("x" * CONTEXT)], "stream": True}
    with pytest.raises(openai.BadRequestError, match=rf"maximum context length is {CONTEXT} .* 20\d\d tokens") as error:
        gpt.chat.completions.create(**long)
    assert error.value.code == "context_length_exceeded"
    with pytest.raises(openai.BadRequestError, match="context_length_exceeded"):
        gpt.responses.create(model="any", input=long["messages"], stream=True)
    with pytest.raises(anthropic.BadRequestError, match=rf"prompt is too long: 20\d\d tokens > {CONTEXT} maximum"):
        claude.messages.create(**long, max_tokens=1)
    with pytest.raises(ollama.ResponseError, match=rf"exceeds the context length: 20\d\d tokens > {CONTEXT}"):
        list(llama.chat(**long))

    short = {"model": "any", "messages": [user("x")]}
    with pytest.raises(openai.BadRequestError, match="'temperature' is not a number from 0"):
        gpt.chat.completions.create(**short, temperature=-1)
    with pytest.raises(openai.NotFoundError):
        gpt.moderations.create(input="x")
    with pytest.raises(openai.BadRequestError, match="is a chat model, which cannot embed text"):
        gpt.embeddings.create(model="any", input="x")
    with pytest.raises(anthropic.BadRequestError, match="not among the tools") as error:
        claude.messages.create(**short, max_tokens=1, tools=CLAUDE_TOOLS, tool_choice={"type": "tool", "name": "no"})
    assert error.value.body["error"]["type"] == "invalid_request_error"
    with pytest.raises(ollama.ResponseError, match="'format' is not understood"):
        list(llama._request(ollama.ChatResponse, "POST", "/api/chat", json=short | {"format": "yaml"}, stream=True))


@pytest.mark.parametrize("cue", ["[calls]", "[stray]"])
def test_a_reply_may_be_cut_anywhere(server, cue):
    """Server.ask decodes strictly, so every event is also UTF-8."""
    script = SCRIPTS[cue]
    length = server.chat([user(cue)], tools=TOOLS)["usage"]["completion_tokens"]
    for limit in range(length):
        said = (script if isinstance(script, bytes) else script.encode())[: limit * 5]
        fewest, most = said.count(b"</tool_call>"), said.count(b"</function>")
        body = {"messages": [user(cue)], "tools": TOOLS, "max_tokens": limit}
        choice = server.json("/v1/chat/completions", body)["choices"][0]
        choices = [event["choices"][0] for event in server.events("/v1/chat/completions", body)]
        assert choice["finish_reason"] == choices[-1]["finish_reason"] == "length"
        for field in ("content", "reasoning_content"):
            assert "".join(one["delta"].get(field, "") for one in choices) == (choice["message"].get(field) or "")
        arguments = [call["function"]["arguments"] for one in choices for call in one["delta"].get("tool_calls", [])]
        assert "".join(arguments) == "".join(
            c["function"]["arguments"] for c in choice["message"].get("tool_calls", [])
        )

        events = server.events("/v1/messages", body | {"tools": CLAUDE_TOOLS, "thinking": THINKING})
        begun = {event["index"] for event in events if event.get("content_block", {}).get("type") == "tool_use"}
        stopped = {event["index"] for event in events if event["type"] == "content_block_stop"}
        assert fewest <= len(begun & stopped) <= most and events[-2]["delta"]["stop_reason"] == "max_tokens"

        last = server.events("/v1/responses", {"input": cue, "tools": FLAT_TOOLS, "max_output_tokens": limit})[-1]
        whole = [item for item in last["response"]["output"] if "call_id" in item and item["status"] == "completed"]
        assert fewest <= len(whole) <= most and last["type"] == "response.incomplete"

        lines = server.events("/api/chat", body | {"options": {"num_predict": limit}})
        assert fewest <= sum("tool_calls" in line["message"] for line in lines) <= most
        assert lines[-1]["done_reason"] == "length"


HISTORIES = {
    "leading system messages merge": (
        [said("system", "A"), said("developer", "B"), said("developer", "C"), user("D")],
        [("system", "A\n\nB\n\nC"), ("user", "D")],
    ),
    "later ones stay where they came": (
        [user("A"), said("system", "B"), said("assistant", "C"), said("developer", "D"), user("E")],
        [("user", "A\n\nB"), ("assistant", "C"), ("user", "D\n\nE")],
    ),
    "parts and null": (
        [user([{"type": "text", "text": "A"}, {"type": "text", "text": "B"}]), said("assistant", None), user(None)],
        [("user", "A\nB"), ("assistant", ""), ("user", "")],
    ),
    "an image in a result": (
        [user("A"), looking("{}"), said("tool", [IMAGE], tool_call_id="c0")],
        [("user", "A"), looked({}), ("tool", "[image left out: this model reads only text]")],
    ),
    "arguments of every kind, results out of order and missing": (
        [user("A"), looking('{"path": "p"}', {"path": "p"}, '{"pa'), said("tool", "B", tool_call_id="c1")],
        [("user", "A"), looked({"path": "p"}, {"path": "p"}, {"input": '{"pa'})]
        + [
            ("tool", text)
            for text in ("[no result was recorded for this call]", "B", "[no result was recorded for this call]")
        ],
    ),
    "a result without a call": ([said("tool", "A")], [("user", "A tool returned:\nA")]),
    "no user": ([said("system", "A")], [("system", "A"), ("user", "")]),
    "odd roles and contents": ([said("narrator", 5), {"content": {"a": 1}}], [("user", "5"), ("user", '{"a":1}')]),
    "what the template still refuses": ([user("<tool_response>A")], [("user", "Text:\n<tool_response>A")]),
    "half a surrogate pair": ([user("A\ud83d")], [("user", "A\ufffd")]),
}


@pytest.mark.parametrize("name", HISTORIES)
@pytest.mark.parametrize("path", ["/v1/chat/completions", "/api/chat"])
def test_history_is_repaired(server, path, name):
    messages, expected = HISTORIES[name]
    assert_prompt(server, path, {"messages": messages}, turns(*expected) + OPEN)


def test_no_request_gets_a_500(server):
    """Puts a value of another kind in one place of a request that uses every field."""
    chance = random.Random(1)
    oddities = [
        None,
        True,
        -1,
        0.5,
        1e300,
        2**70,
        "",
        "\x00é",
        [],
        [[]],
        [None],
        {},
        {"type": None},
        [{"type": "text"}],
    ]
    sampling = {"temperature": 1, "top_k": 3, "top_p": 0.5, "seed": 1, "repeat_penalty": 1.1, "stop": ["a"]}
    history = [said("system", "A"), user([IMAGE]), looking('{"path": "p"}'), said("tool", "B", tool_call_id="c0")]
    chat = {"messages": history, "tools": TOOLS, "logprobs": True, "top_logprobs": 2, "logit_bias": {"3": 1}}
    call, result = {"type": "tool_use", "id": "c", "name": "look", "input": {}}, {"type": "tool_result", "content": "B"}
    items = [user("A"), {"type": "function_call", "call_id": "c", "name": "look"}, {"type": "function_call_output"}]
    shape = {"type": "json_schema", "schema": PLACE_SCHEMA}
    requests = {
        "/v1/chat/completions": chat | {"tool_choice": "required", "chat_template_kwargs": {"messages": 1}},
        "/v1/completions": {"prompt": [1, 2], "logprobs": 1, "response_format": shape},
        "/v1/responses": {
            "input": items,
            "tools": FLAT_TOOLS,
            "text": {"format": shape},
            "reasoning": {"effort": "low"},
        },
        "/v1/messages": {"messages": [said("assistant", [call]), user([result])], "tools": CLAUDE_TOOLS, "system": "A"},
        "/api/chat": chat | {"format": PLACE_SCHEMA, "think": "low"},
        "/api/generate": {"prompt": "A", "system": "B", "images": ["C"], "think": False},
    }

    def damaged(value):
        if not isinstance(value, dict | list) or not value or chance.random() < 0.2:
            return chance.choice(oddities)
        copy = value.copy()
        key = chance.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
        copy[key] = damaged(copy[key])
        return copy

    limits = {"max_tokens": 4, "max_output_tokens": 4, "options": {"num_predict": 4}}
    statuses = []
    for path, request in list(requests.items()) * 100:
        body = damaged(request | sampling)
        body = body | limits | {"stream": chance.random() < 0.5} if isinstance(body, dict) else body
        response = server.ask(path, json.dumps(body).encode())
        assert response.status in (200, 400) and "server_error" not in response.text, (body, response.text)
        statuses.append(response.status)
    assert 200 < statuses.count(200) < 550


@pytest.fixture(scope="module")
def smol(smol_q4_0):
    with Server(smol_q4_0, "-c", 2048, "--temp", 0, "--threads", 2) as running:
        yield running


def test_a_real_model_answers_alike_through_every_api(smol, smol_q4_0, ridge):
    question = "What is the capital of France?"
    expected = ridge("run", smol_q4_0, question, "--temp", 0, "-n", 7, "--device", "cpu").stdout.strip()
    gpt, claude, llama = clients(smol)
    request = {"model": "any", "messages": [user(question)]}
    choice = gpt.chat.completions.create(**request, max_tokens=7, logprobs=True, top_logprobs=3).choices[0]
    assert "Paris" in expected and choice.message.content == expected
    assert b"".join(bytes(token.bytes) for token in choice.logprobs.content).decode() == expected
    assert all(token.logprob == token.top_logprobs[0].logprob < 0 for token in choice.logprobs.content)
    assert gpt.responses.create(model="any", input=question, max_output_tokens=7).output_text == expected
    assert claude.messages.create(**request, max_tokens=7).content[0].text == expected
    assert llama.chat(**request, options={"num_predict": 7}).message.content == expected
    for place in structured_replies(smol, "Name a city and its size, in JSON."):
        jsonschema.validate(place, PLACE_SCHEMA)


def test_a_real_model_calls_tools_though_its_template_knows_none(smol):
    tools = [{"type": "function", "function": {"name": name, "parameters": PLACE_SCHEMA}} for name in ("find", "visit")]
    history = [user("Find Paris.")]
    named = {"type": "function", "function": {"name": "visit"}}
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [named]}}
    for choice, names in ((allowed, ["visit"]), ("required", ["find", "visit"]), (named, ["visit"])):
        first = smol.chat(history, tools=tools, tool_choice=choice, parallel_tool_calls=False)
        message = first["choices"][0]["message"]
        (call,) = message["tool_calls"]
        assert message["content"] is None and call["function"]["name"] in names
        jsonschema.validate(json.loads(call["function"]["arguments"]), PLACE_SCHEMA)
    history += [message, said("tool", "Paris is in France.", tool_call_id=call["id"])]
    second = smol.chat(history, tools=tools, tool_choice="none", max_tokens=8)
    assert "tool_calls" not in second["choices"][0]["message"] and cached(second) >= first["usage"]["prompt_tokens"] - 1
