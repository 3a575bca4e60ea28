"""Tools that are deferred, added or removed on the way, and the older forms of tool."""

import json

import pytest
from api_cases import CLAUDE_TOOLS, CLOSED, FLAT_TOOLS, SCHEMAS, TOOLS, assert_prompt, clients, said, turns, xml_call
from hybrid_model import write_hybrid
from serving import STRICT_XML, Server, user

SEARCH = {"type": "tool_search", "execution": "client", "description": "Finds.", "parameters": SCHEMAS["look"]}
EDIT, LOOK = FLAT_TOOLS
QUESTION = user("a" * 300)
DIRECT = {"reasoning": {"effort": "none"}}


def described(name):
    tool = {"type": "function", "function": {"name": name, "description": "", "parameters": SCHEMAS[name]}}
    return "You can now call this function:\n" + json.dumps(tool, separators=(",", ":"))


def listed(*names):
    return "tools", "".join(json.dumps({"name": n, "description": "", "parameters": SCHEMAS[n]}) for n in names)


def claude_round(number, content, *beside):
    call = {"type": "tool_use", "id": f"t{number}", "name": "edit", "input": {}}
    return [
        said("assistant", [call]),
        user([{"type": "tool_result", "tool_use_id": call["id"], "content": content}, *beside]),
    ]


REFERENCE = [{"type": "tool_reference", "tool_name": "look"}]
DEFERRED = [CLAUDE_TOOLS[0], CLAUDE_TOOLS[1] | {"defer_loading": True}]
SEARCHED = [
    {"type": "tool_search_call", "call_id": "s", "execution": "client", "arguments": {"path": "p"}},
    {"type": "tool_search_output", "call_id": "s", "execution": "client", "tools": [LOOK | {"defer_loading": True}]},
]
ANSWERED = [said("assistant", "b"), user("c")]
ADDITION = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": CLAUDE_TOOLS[1]}}

# A request, and the fields that the next one changes in order to load `look`.
LOADS = {
    "tool_reference": (
        {"messages": [QUESTION, *claude_round(0, "b")], "tools": CLAUDE_TOOLS[:1]},
        claude_round(1, REFERENCE, {"type": "text", "text": "Tool loaded."}),
        {"tools": DEFERRED},
    ),
    "tool_addition": ({"messages": [QUESTION], "tools": CLAUDE_TOOLS[:1]}, [*ANSWERED, said("system", [ADDITION])], {}),
    "tool_search": ({"input": [QUESTION], "tools": [EDIT, SEARCH]}, SEARCHED, {}),
    "additional_tools": (
        {"input": [{"type": "additional_tools", "tools": [EDIT]}, QUESTION]},
        [*ANSWERED, {"type": "additional_tools", "tools": [LOOK]}],
        {},
    ),
    "the first tool of all": ({"input": [QUESTION]}, [*ANSWERED, {"type": "additional_tools", "tools": [LOOK]}], {}),
    "configuration_update": (
        {"input": [QUESTION], "tools": [EDIT]},
        [*ANSWERED, {"type": "configuration_update", "tools": {"replace": [{"definition": LOOK}]}}],
        {},
    ),
}


def before_and_after(name):
    first, more, changes = LOADS[name]
    key, path = ("input", "/v1/responses") if "input" in first else ("messages", "/v1/messages")
    return path, first, first | {key: first[key] + more} | changes


@pytest.fixture(scope="module")
def hybrid(tmp_path_factory):
    keys = {"tokenizer.chat_template": STRICT_XML.read_text()}
    with Server(write_hybrid(tmp_path_factory.mktemp("tools") / "hybrid.gguf", keys)) as running:
        yield running


@pytest.mark.parametrize("name", LOADS)
def test_loading_a_tool_rereads_nothing_on_a_recurrent_model(hybrid, name):
    path, first, second = before_and_after(name)
    limits = {"max_tokens": 1, "enable_thinking": False, "cache_salt": name}
    length = hybrid.json(path, first | limits)["usage"]["input_tokens"]
    before = hybrid.metric("prompt_tokens_cached_total")
    hybrid.json(path, second | limits)
    assert hybrid.metric("prompt_tokens_cached_total") - before >= length - 1 - len(CLOSED.removeprefix("<|im_start|>"))


@pytest.mark.parametrize("name", LOADS)
def test_a_loaded_tool_can_be_called(server, name):
    path, _, second = before_and_after(name)
    cue = {"system" if path == "/v1/messages" else "instructions": "[early]", "enable_thinking": False}
    reply = server.json(path, second | cue)
    assert reply.get("content", reply.get("output"))[-1]["name"] == "look"


def test_a_deferred_tool_is_described_once_where_it_is_loaded(server):
    body = {"messages": [user("A"), *claude_round(0, REFERENCE), *claude_round(1, REFERENCE)], "tools": DEFERRED}
    call = "assistant", "<think>\n\n</think>\n\n" + xml_call("edit")
    again = "You can call the function look, which is described above."
    expected = turns(listed("edit"), ("user", "A"), call, ("tool", described("look")), call, ("tool", again))
    assert_prompt(server, "/v1/messages", body, expected + CLOSED)


def test_deferred_tools_are_listed_if_only_the_provider_could_load_them(server):
    expected = turns(listed("edit", "look"), ("user", "A")) + CLOSED
    hosted = {"type": "tool_search_tool_bm25", "name": "tool_search_tool_bm25"}
    assert_prompt(server, "/v1/messages", {"messages": [user("A")], "tools": [*DEFERRED, hosted]}, expected)
    tools = [EDIT, LOOK | {"defer_loading": True}, {"type": "tool_search"}]
    assert_prompt(server, "/v1/responses", {"input": "A", "tools": tools} | DIRECT, expected)


def test_the_first_tool_of_all_comes_with_the_form_of_calls(server):
    form = "To call one, write:\n" + xml_call("NAME", KEY="VALUE")
    body = {"input": [user("A"), {"type": "additional_tools", "tools": [LOOK]}]} | DIRECT
    assert_prompt(server, "/v1/responses", body, turns(("user", f"A\n\n{described('look')}\n\n{form}")) + CLOSED)


def test_tools_that_are_removed_or_not_allowed_stay_listed_and_cannot_be_called(server):
    removal = {"type": "configuration_update", "tools": {"remove": [{"type": "function", "name": "look"}]}}
    allowed = {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "edit"}]}
    for fields, note in (
        ({"input": [user("[early]"), removal]}, "\n\nThe function look is no longer available."),
        ({"input": "[early]", "tool_choice": allowed}, ""),
    ):
        body = fields | {"tools": FLAT_TOOLS} | DIRECT
        assert_prompt(server, "/v1/responses", body, turns(listed("edit", "look"), ("user", "[early]" + note)) + CLOSED)
        output = server.json("/v1/responses", body | {"max_output_tokens": 40})["output"]
        assert "look" not in [item.get("name") for item in output]


def test_a_search_comes_back_in_its_own_item(server):
    request = {"model": "any", "input": "[search]", "tools": [EDIT, SEARCH], **DIRECT}
    gpt = clients(server)[0]
    streamed = [e.item for e in gpt.responses.create(**request, stream=True) if e.type == "response.output_item.done"]
    for (item,) in (gpt.responses.create(**request).output, streamed):
        assert (item.type, item.execution, item.arguments) == ("tool_search_call", "client", {"path": "p"})


def test_the_default_namespace_adds_nothing_to_a_name(server):
    tools = {"type": "additional_tools", "tools": [{"type": "namespace", "name": "functions", "tools": [LOOK]}]}
    call = server.json("/v1/responses", {"input": [tools, user("[early]")]} | DIRECT)["output"][-1]
    assert (call["type"], call["namespace"], call["name"]) == ("function_call", "functions", "look")


def test_deprecated_functions_are_called_in_their_own_form(server):
    gpt = clients(server)[0]
    request = {"model": "any", "messages": [user("[early]")], "functions": [TOOLS[1]["function"]]}
    with gpt.chat.completions.stream(**request) as stream:
        streamed = stream.get_final_completion()
    for choice in (gpt.chat.completions.create(**request).choices[0], streamed.choices[0]):
        call = choice.message.function_call
        assert (choice.finish_reason, call.name, call.arguments) == ("function_call", "look", '{"path": "x"}')
        assert not choice.message.tool_calls


def test_chat_completions_take_free_form_tools(server):
    tools = [{"type": "custom", "custom": {"name": "patch"}}]
    body = {
        "model": "any",
        "messages": [user("[patch]")],
        "tools": tools,
        "reasoning_effort": "none",
        "parallel_tool_calls": False,
    }
    (call,) = clients(server)[0].chat.completions.create(**body).choices[0].message.tool_calls
    assert (call.type, call.custom.name, call.custom.input) == ("custom", "patch", "*** a\n b")
    deltas = [event["choices"][0]["delta"] for event in server.events("/v1/chat/completions", body)]
    assert [call["custom"] for delta in deltas for call in delta.get("tool_calls", [])] == [
        {"name": "patch", "input": "*** a\n b"}
    ]


def test_a_free_form_tool_keeps_to_its_regular_expression(hybrid):
    tool = {"type": "custom", "name": "pick", "format": {"type": "grammar", "syntax": "regex", "definition": "yes|no"}}
    body = {
        "input": "a",
        "tools": [tool],
        "tool_choice": {"type": "custom", "name": "pick"},
        "seed": 1,
        "max_output_tokens": 300,
    }
    assert hybrid.json("/v1/responses", body | DIRECT)["output"][0]["input"] in ("yes", "no")
