"""Ollama's API, through the official client."""

import pytest
from api_cases import CONTEXT, EXPECTED_CALLS, TEXT, THOUGHT, TOOLS, clients
from serving import user


@pytest.fixture(scope="module")
def llama(server):
    return clients(server)[2]


def test_ollama(llama):
    reply = llama.chat("any", [user("[think]")], think=True)
    assert (reply.message.thinking, reply.message.content, reply.done_reason) == (THOUGHT, TEXT, "stop")
    parts = list(llama.generate("any", "[text]", think=False, stream=True))
    assert "".join(part.response for part in parts) == TEXT and [part.done for part in parts[-2:]] == [False, True]
    assert llama.generate("any", "[text] and so", raw=True, options={"num_predict": 1}).done_reason == "length"
    assert llama.generate("any").done_reason == llama.chat("any").done_reason == "load"
    assert [model.model for model in llama.list().models] == ["reciter"]
    assert llama.ps().models[0].context_length == llama.show("any").modelinfo["llama.context_length"] == CONTEXT
    assert llama.show("any").capabilities == ["completion", "tools", "thinking"]


def test_ollama_tool_round_trip(llama):
    whole = llama.chat("any", [user("[calls]")], tools=TOOLS).message
    parts = llama.chat("any", [user("[calls]")], tools=TOOLS, stream=True)
    for calls in (whole.tool_calls, [call for part in parts for call in part.message.tool_calls or []]):
        assert [(call.function.name, call.function.arguments) for call in calls] == EXPECTED_CALLS
    history = [user("[calls]"), whole, {"role": "tool", "tool_name": "edit", "content": "[result]"}]
    assert llama.chat("any", history, tools=TOOLS).message.content == "All done."
