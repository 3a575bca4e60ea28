"""OpenAI's Responses API, through the official client."""

import json

import pytest
from api_cases import (
    EXPECTED_CALLS,
    FLAT_TOOLS,
    OPEN,
    THOUGHT,
    assert_prompt,
    clients,
    turns,
    xml_call,
)
from serving import user, wait_for


@pytest.fixture(scope="module")
def gpt(server):
    return clients(server)[0]


def test_responses_round_trip(gpt):
    history = [user("[calls]")]
    with gpt.responses.stream(model="any", input=history, tools=FLAT_TOOLS) as stream:
        events = list(stream)
        streamed = stream.get_final_response()
    assert [event.sequence_number for event in events] == list(range(len(events)))
    done = [event.item.model_dump() for event in events if event.type == "response.output_item.done"]
    whole = gpt.responses.create(model="any", input=history, tools=FLAT_TOOLS)
    for reply in (whole, streamed):
        thought, _, *calls = reply.output
        assert (reply.status, thought.content[0].text, reply.output_text) == ("completed", THOUGHT, "On it.")
        assert [(call.name, json.loads(call.arguments)) for call in calls] == EXPECTED_CALLS
    assert [item["id"] for item in done] == [item.id for item in streamed.output]

    history += done + [
        {"type": "function_call_output", "call_id": call.call_id, "output": "[result]"} for call in calls
    ]
    assert gpt.responses.create(model="any", input=history, tools=FLAT_TOOLS).output_text == "All done."


def test_responses_take_free_form_grouped_and_hosted_tools(server, gpt):
    group = {"type": "namespace", "name": "files", "description": "", "tools": FLAT_TOOLS}
    tools = [{"type": "custom", "name": "patch"}, group, {"type": "web_search"}]
    request = {"model": "any", "input": "[patch]", "tools": tools, "reasoning": {"effort": "none"}}
    streamed = [e.item for e in gpt.responses.create(**request, stream=True) if e.type == "response.output_item.done"]
    for patch, look in (gpt.responses.create(**request).output, streamed):
        assert (patch.type, patch.name, patch.input) == ("custom_tool_call", "patch", "*** a\n b")
        assert (look.type, look.namespace, look.name) == ("function_call", "files", "look")
    wait_for(lambda: "skipped tools that only a provider can run: web_search" in server.log())

    results = [{"type": "custom_tool_call_output", "call_id": patch.call_id, "output": "A"}]
    results.insert(0, {"type": "function_call_output", "call_id": look.call_id, "output": "B"})
    calls = xml_call("patch", input=patch.input) + xml_call("files__look", path="y")
    expected = turns(("user", "Go"), ("assistant", f"<think>\n\n</think>\n\n{calls}"), ("tool", "A"), ("tool", "B"))
    history = [user("Go"), patch.model_dump(), look.model_dump(), *results]
    assert_prompt(server, "/v1/responses", {"input": history}, expected + OPEN)
