"""Anthropic's Messages API, through the official client."""

import pytest
from api_cases import (
    CLAUDE_TOOLS,
    CLOSED,
    EXPECTED_CALLS,
    IMAGE,
    TEXT,
    THINKING,
    THOUGHT,
    assert_prompt,
    clients,
    looked,
    said,
    turns,
)
from serving import user


@pytest.fixture(scope="module")
def claude(server):
    return clients(server)[1]


def test_anthropic_messages(claude):
    request = {"model": "claude-any", "max_tokens": 2000, "messages": [user("[text]")]}
    reply = claude.messages.create(**request)
    assert ([block.text for block in reply.content], reply.stop_reason) == ([TEXT], "end_turn")
    with claude.messages.stream(**request, stop_sequences=["END"]) as stream:
        assert "".join(stream.text_stream).rstrip() == TEXT.split(" END")[0]
        again = stream.get_final_message()
    assert (again.stop_reason, again.stop_sequence, again.usage.input_tokens) == ("stop_sequence", "END", 1)
    count = claude.messages.count_tokens(model="any", messages=request["messages"]).input_tokens
    assert again.usage.cache_read_input_tokens == count - 1
    assert [model.id for model in claude.models.list()] == ["reciter"]


def test_anthropic_tool_round_trip(claude):
    request = {"model": "any", "max_tokens": 2000, "tools": CLAUDE_TOOLS, "thinking": THINKING}
    with claude.messages.stream(**request, messages=[user("[calls]")]) as stream:
        streamed = stream.get_final_message()
    for reply in (streamed, claude.messages.create(**request, messages=[user("[calls]")])):
        thought, text, *calls = reply.content
        assert (thought.thinking, text.text, reply.stop_reason) == (THOUGHT, "On it.", "tool_use") and thought.signature
        assert [(call.name, call.input) for call in calls] == EXPECTED_CALLS
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "[result]"} for call in calls]
    history = [user("[calls]"), {"role": "assistant", "content": reply.content}, user(results)]
    assert claude.messages.create(**request, messages=history).content[-1].text == "All done."


@pytest.mark.parametrize("separator", ["blocks", "\n"])
def test_the_billing_line_is_left_out(server, separator):
    for number in range(2):
        lines = [f"x-anthropic-billing-header: cc_version=2; cch={number};", "Be brief."]
        system = [{"type": "text", "text": line} for line in lines] if separator == "blocks" else separator.join(lines)
        expected = turns(("system", "Be brief."), ("user", "Hi")) + CLOSED
        assert_prompt(server, "/v1/messages", {"system": system, "messages": [user("Hi")]}, expected)


def test_a_reminder_beside_results_starts_no_new_turn(server):
    note = "<system-reminder>B</system-reminder>"
    call = {"type": "tool_use", "id": "c", "name": "look", "input": {}}
    blocks = [{"type": "tool_result", "tool_use_id": "c", "content": [IMAGE]}, {"type": "text", "text": note}]
    expected = turns(("user", "A"), looked({}), ("tool", f"[image left out: this model reads only text]\n\n{note}"))
    body = {"messages": [user("A"), said("assistant", [call]), user(blocks)]}
    assert_prompt(server, "/v1/messages", body, expected + CLOSED)


def test_a_last_message_of_the_assistants_is_continued(server):
    body = {"messages": [user("Hi"), said("assistant", "Well")], "thinking": THINKING}
    assert_prompt(server, "/v1/messages", body, turns(("user", "Hi")) + CLOSED + "Well")
