"""From one turn of a conversation to the next: what is read ahead, and what is said of a cache miss."""

import itertools
import re
import time
from contextlib import closing

import pytest
from api_cases import FLAT_TOOLS, OPEN, SCRIPTS, TOOLS, said
from hybrid_model import write_hybrid
from serving import SILENT, STRICT_XML, Server, cached, user, wait_for, with_published, write_reciter

SECRET = "swordfish"
SALTS = map(str, itertools.count())
FUNCTIONS = [{"name": name, "description": f"{SECRET} {name} " * 3} for name in ("one", "two", "three")]
HISTORY = [
    said("system", f"You are {SECRET}."),
    *(said(role, f"{SECRET} {n} " * 4) for n, role in enumerate(["user", "assistant"] * 3 + ["user"])),
]
# Like Qwen's, it can keep thoughts; and like Llama's, it prints the time.
MOODY = "{{ mood }}{{ strftime_now('%M%S') if dated }}{{ reasoning_effort }}" + STRICT_XML.read_text()


def length(text):
    """In the tokens of these models: one for a control token, and one for a byte."""
    return len(re.sub(r"<\|\w+\|>", "x", text).encode())


def computed(reply):
    return reply["usage"]["prompt_tokens"] - cached(reply)


def miss(reply):
    return reply["usage"]["prompt_tokens_details"].get("cache_miss")


def tools(*functions):
    return [{"type": "function", "function": function} for function in functions]


def changed(items, index, **members):
    return [item | members if i == index else item for i, item in enumerate(items)]


@pytest.fixture(scope="module")
def hybrid(tmp_path_factory):
    return write_hybrid(tmp_path_factory.mktemp("turns") / "hybrid.gguf", {"tokenizer.chat_template": MOODY})


@pytest.fixture(scope="module")
def server(hybrid):
    with Server(hybrid, "-c", 2048, checks_prompts=False) as running:
        yield running


def second_of(server, first, second):
    """The reply to the second of two requests that no other shares a cache with."""
    common = {"messages": HISTORY, "tools": tools(*FUNCTIONS), "cache_salt": next(SALTS)} | SILENT
    assert miss(server.json("/v1/chat/completions", common | first)) is None
    return server.json("/v1/chat/completions", common | second)


ONE, TWO, THREE = FUNCTIONS
CALL = said("assistant", "", tool_calls=[{"id": "c", "function": {"name": "one", "arguments": '{"a": 1, "b": 2}'}}])
RUN = [*HISTORY[:2], CALL | {"reasoning_content": SECRET}, said("tool", SECRET * 3)]
CHANGES = {
    "the system prompt changed": ({}, {"messages": changed(HISTORY, 0, content="You are not.")}),
    "the description of tool 2 changed": ({}, {"tools": tools(*changed(FUNCTIONS, 1, description="b"))}),
    "the parameters of tool 3 changed": ({}, {"tools": tools(ONE, TWO, THREE | {"parameters": {"required": []}})}),
    "tool 4 was added": ({}, {"tools": tools(*FUNCTIONS, {"name": "four"})}),
    "tool 2 was removed": ({}, {"tools": tools(ONE, THREE)}),
    "the order of the tools changed at tool 2": ({}, {"tools": tools(ONE, THREE, TWO)}),
    "message 2 (the user's) was edited": ({}, {"messages": changed(HISTORY, 1, content="b")}),
    "message 5 (the assistant's) was edited": ({}, {"messages": changed(HISTORY, 4, content="b")}),
    "message 4 (the user's) was inserted": ({}, {"messages": [*HISTORY[:3], user("b"), *HISTORY[3:]]}),
    "message 4 (the user's) was dropped": ({}, {"messages": HISTORY[:3] + HISTORY[4:]}),
    "messages 2 to 3 were dropped": ({}, {"messages": HISTORY[:1] + HISTORY[3:]}),
    "the template dropped earlier thinking": ({"messages": RUN}, {"messages": [*RUN, user("b")]}),
    "the thinking of message 3 was not sent back": (
        {"messages": RUN},
        {"messages": changed(RUN, 2, reasoning_content="")},
    ),
    "a variable of the template changed": ({}, {"chat_template_kwargs": {"mood": SECRET}}),
    "the setting for thinking changed": ({}, {"reasoning_effort": "low"}),
}


@pytest.mark.parametrize("reason", CHANGES)
def test_a_change_is_named_in_the_reply_and_the_log(server, reason):
    reply = second_of(server, *CHANGES[reason])
    assert miss(reply)["reason"] == reason
    new = "<|im_start|>user\nb<|im_end|>\n" if reason.endswith("earlier thinking") else ""
    heading = OPEN.replace("assistant", "assistant low") if "setting" in reason else OPEN
    assert miss(reply)["tokens"] == computed(reply) - length(new + heading)
    wait_for(lambda: f"/v1/chat/completions: {miss(reply)['tokens']:,} tokens reread: {reason}\n" in server.log())
    assert SECRET not in server.log()


@pytest.mark.parametrize(
    "second",
    [
        {},
        {"messages": [*HISTORY, said("assistant", "b" * 40), user("c" * 40)]},
        {"messages": changed(HISTORY, 7, content="b" * 40)},
        {"messages": HISTORY[:4]},
        {"messages": [said("system", "b"), user("c" * 40)]},
        {"messages": [said("system", "b"), HISTORY[1]]},
        {"messages": [HISTORY[0], user("b" * 40), said("assistant", "c" * 40), user("d")]},
        {"messages": changed(HISTORY, 0, content="b"), "cache_salt": "another"},
    ],
    ids=["retry", "next", "reworded", "rewound", "new", "same opening", "new with history", "other salt"],
)
def test_these_are_no_miss(server, second):
    assert miss(second_of(server, {}, second)) is None


def test_a_template_that_prints_the_time_is_named(server):
    fields = {"chat_template_kwargs": {"dated": True}, "cache_salt": next(SALTS)} | SILENT
    server.chat(HISTORY, **fields)
    time.sleep(1.01)
    assert miss(server.chat(HISTORY, **fields))["reason"].endswith("with a new date")


def test_every_api_reports_a_miss(server):
    def second(path, field, place):
        body = {"cache_salt": next(SALTS), "max_tokens": 0, "n_predict": 0, "stream": False}
        server.json(path, body | {field: HISTORY[1:]})
        return place(server.json(path, body | {field: HISTORY[1:], "tools": FLAT_TOOLS[:1]}))["cache_miss"]["reason"]

    assert {
        second("/v1/responses", "input", lambda reply: reply["usage"]["input_tokens_details"]),
        second("/v1/messages", "messages", lambda reply: reply["usage"]),
        second("/api/chat", "messages", lambda reply: reply),
    } == {"tool 1 was added"}


def test_a_cache_that_lost_the_state_says_which_part(hybrid):
    small = ("-c", 2048, "--parallel", 1, "--cache-vram", 0, "--cache-ram", 0)
    with Server(hybrid, *small, checks_prompts=False) as server:
        talk = [user("z" * 1200), said("assistant", "b"), user("c")]
        server.chat(talk, **SILENT)
        for number in range(3):
            server.chat([user(str(number))], **SILENT)
        reason = "the cache had no snapshot of the recurrent state at that place"
        assert miss(server.chat(talk, **SILENT))["reason"] == reason
        server.chat([user("y" * 2000)], **SILENT)
        assert "evicted" in miss(server.chat(talk, **SILENT))["reason"]
        wait_for(lambda: "1,231 tokens reread: the conversation was evicted from the cache" in server.log())


def pause(server, before, tokens):
    """Waits until so many tokens have been read ahead since the count was `before`."""
    wait_for(lambda: server.metric("read_ahead_tokens_total") >= before + tokens)


@pytest.mark.parametrize("template", with_published(["strict_xml"], "Qwen3.5-4B"), ids=lambda path: path.stem)
@pytest.mark.parametrize("sends_thinking", [False, True])
def test_a_turn_after_a_pause_computes_only_the_new_message(hybrid, template, sends_thinking):
    with Server(hybrid, "-c", 2048, "--template", template, checks_prompts=False) as server:
        messages, thinking = [], {"max_tokens": 60, "thinking_budget_tokens": 10, "seed": 1}
        for turn in range(3):
            messages.append(user(f"{turn}?"))
            before = server.metric("read_ahead_tokens_total")
            reply = server.chat(messages, **thinking)
            assert computed(reply) == length(f"<|im_start|>user\n{turn}?<|im_end|>\n{OPEN}") and miss(reply) is None
            message = reply["choices"][0]["message"]
            assert message["reasoning_content"] and message["content"]
            answer = said("assistant", message["content"])
            shown = server.chat([user(""), answer, user("")], cache_salt="count", **SILENT)["usage"]["prompt_tokens"]
            pause(server, before, shown - length("<|im_start|>user\n<|im_end|>\n" * 2 + OPEN))
            assert computed(server.chat(messages, **SILENT)) == length(OPEN)  # as when the user asks for another reply
            messages.append(message if sends_thinking else answer)
        assert server.metric("first_token_seconds_count") == 3


def test_reading_ahead_waits_for_another_models_request(hybrid, tmp_path):
    with Server(hybrid, write_hybrid(tmp_path / "other.gguf"), checks_prompts=False) as server:
        with closing(server.send("/v1/completions", {"model": "other", "prompt": "x" * 120_000})):
            wait_for(lambda: server.metric("prompt_tokens_computed_total") > 0)
            server.chat([user("a")], model="hybrid", max_tokens=30, thinking_budget_tokens=10, seed=1)
            time.sleep(0.1)
            assert (server.metric("read_ahead_tokens_total"), server.metric("requests_running")) == (0, 1)
        pause(server, 0, 1)


def test_what_is_read_ahead_keeps_its_salt(hybrid):
    with Server(hybrid, "-c", 2048, checks_prompts=False) as server:
        reply = server.chat([user(SECRET)], max_tokens=30, thinking_budget_tokens=10, seed=1, cache_salt="mine")
        turn = [user(SECRET), said("assistant", reply["choices"][0]["message"]["content"]), user("b")]
        new = length(f"<|im_start|>user\nb<|im_end|>\n{OPEN}")
        shown = server.chat(turn, cache_salt="count", **SILENT)["usage"]["prompt_tokens"] - new
        pause(server, 0, shown - reply["usage"]["prompt_tokens"] + length(OPEN))
        assert cached(server.chat(turn, **SILENT)) == 0
        assert computed(server.chat(turn, cache_salt="mine", **SILENT)) == new


@pytest.mark.parametrize("sends_thinking", [False, True])
def test_the_result_of_a_call_is_all_that_is_computed(tmp_path, sends_thinking):
    model = write_reciter(tmp_path / "m.gguf", SCRIPTS, STRICT_XML.read_text())
    with Server(model, "-c", 2048, checks_prompts=False) as server:
        reply = server.chat([user("[calls]")], tools=TOOLS)
        message = reply["choices"][0]["message"]
        results = [said("tool", "ok", tool_call_id=call["id"]) for call in message["tool_calls"]]
        new = length("<|im_start|>tool\nok<|im_end|>\n" * 2 + OPEN)
        dropped = [user("[calls]"), message | {"reasoning_content": ""}, *results]
        shown = server.chat(dropped, tools=TOOLS, cache_salt="count", **SILENT)["usage"]["prompt_tokens"] - new
        pause(server, 0, shown - reply["usage"]["prompt_tokens"] + length("<|im_end|>\n"))
        messages = [user("[calls]"), message, *results] if sends_thinking else dropped
        assert computed(server.chat(messages, tools=TOOLS, **SILENT)) == new
