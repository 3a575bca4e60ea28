"""The prompts that the server makes, with templates that have each publisher's habits."""

import json
import re

import pytest
from api_cases import (
    CLOSED,
    IMAGE,
    OPEN,
    PLACE_SCHEMA,
    SCRIPTS,
    TEXT,
    TOOLS,
    assert_prompt,
    looked,
    said,
    turns,
    xml_call,
)
from hybrid_model import write_hybrid
from serving import STRICT_XML, Server, cached, user, write_reciter

CHAT = "/v1/chat/completions"
NOTICE = "[Ridge: the image was left out, because this model reads only text.]\n\n"
NOTE = "[image left out: this model reads only text]"
PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}


def serve(folder, template, setting=""):
    source = setting + (STRICT_XML.parent / f"{template}.jinja").read_text()
    return Server(write_reciter(folder / "model.gguf", SCRIPTS, source), "-c", 2048)


def calling(*names, text="", ids=()):
    calls = [{"function": {"name": name, "arguments": {}}} for name in names]
    return said(
        "assistant", text, tool_calls=[call | {"id": i} for call, i in zip(calls, ids, strict=True)] if ids else calls
    )


def called(*names):
    return "assistant", "<think>\n\n</think>\n\n" + "".join(map(xml_call, names))


def test_text_blocks_stay_apart(server):
    parts = [{"type": "text", "text": text} for text in ("80", "", "443")]
    document = {"type": "document", "title": "T", "source": {"type": "content", "content": parts}}
    call = {"type": "tool_use", "id": "c", "name": "look", "input": {}}
    messages = [user([document]), said("assistant", [call]), user([{"type": "tool_result", "content": parts}])]
    expected = turns(("system", "80\n443"), ("user", "T\n80\n443"), looked({}), ("tool", "80\n443"))
    assert_prompt(server, "/v1/messages", {"system": parts, "messages": messages}, expected + CLOSED)
    assert_prompt(server, "/v1/responses", {"input": [user(parts)]}, turns(("user", "80\n443")) + OPEN)


MISSING = "[no result was recorded for this call]"
RESULTS = {
    "by Ollama's names": (
        [calling("edit", "look"), said("tool", "L", tool_name="look"), said("tool", "E", tool_name="edit")],
        [called("edit", "look"), ("tool", "E"), ("tool", "L")],
    ),
    "by name where the ids are alike": (
        [calling("edit", "look", ids="00"), said("tool", "L", tool_call_id="0", name="look")],
        [called("edit", "look"), ("tool", MISSING), ("tool", "L")],
    ),
    "by order": (
        [calling("look", "look"), said("tool", "1", name="look"), said("tool", "2")],
        [called("look", "look"), ("tool", "1"), ("tool", "2")],
    ),
    "across messages": (
        [
            calling("edit", ids="e"),
            calling("look", ids="l"),
            said("tool", "L", tool_call_id="l"),
            said("tool", "E", tool_call_id="e"),
        ],
        [called("edit"), ("tool", "E"), called("look"), ("tool", "L")],
    ),
    "past the user's words": (
        [calling("edit", ids="e"), user("B"), said("tool", "E", tool_call_id="e")],
        [("assistant", xml_call("edit")), ("tool", "E"), ("user", "B")],
    ),
    "never to another call when late": (
        [calling("edit", ids="e"), user("B"), calling("look", ids="l"), said("tool", "E", tool_call_id="e")],
        [
            ("assistant", xml_call("edit")),
            ("tool", MISSING),
            ("user", "B"),
            ("assistant", xml_call("look")),
            ("tool", MISSING),
            ("user", "The tool edit returned:\nE"),
        ],
    ),
}


@pytest.mark.parametrize("name", RESULTS)
def test_results_meet_their_calls(server, name):
    messages, expected = RESULTS[name]
    assert_prompt(server, "/api/chat", {"messages": [user("A"), *messages]}, turns(("user", "A"), *expected) + OPEN)


def test_participants_keep_their_names(server):
    messages = [
        said("user", "A", name="Ann"),
        said("assistant", "B", name="me"),
        said("assistant", "C", name="Cy"),
        user("D"),
    ]
    expected = turns(("user", "Ann: A"), ("assistant", "B"), ("assistant", "Cy: C"), ("user", "D"))
    assert_prompt(server, CHAT, {"messages": messages}, expected + OPEN)


def test_a_summary_replaces_what_precedes_it_and_a_passing_note_is_cleared(server):
    changes = [{"type": "tool_removal", "tool": {"type": "tool_reference", "name": "look"}}]
    summary = {"type": "compaction", "content": "S", "tool_changes": changes}
    messages = [user("A"), said("assistant", [summary, {"type": "text", "text": "B"}])]
    for text in "CD":
        messages += [user(text), said("system", text.lower(), clear_at="next_user_message")]
    expected = turns(
        ("user", "S\nThe function look is no longer available."), ("assistant", "B"), ("user", "C"), ("user", "D\n\nd")
    )
    assert_prompt(server, "/v1/messages", {"messages": messages}, expected + CLOSED)


def test_a_thought_that_the_client_began_is_continued(server):
    for content, ending in ("", "Hm"), ("So", "Hm\n</think>\n\nSo"):
        body = {"messages": [user("A"), said("assistant", content, thinking="Hm")]}
        assert_prompt(server, "/api/chat", body, turns(("user", "A")) + OPEN + ending)


def test_the_user_is_told_that_the_newest_image_was_not_seen(server):
    cue, direct = {"type": "text", "text": "[text]"}, {"enable_thinking": False, "stream": False}
    asked = {"messages": [user([cue, IMAGE])]} | direct
    events = server.events(CHAT, asked)
    assert [
        server.json(CHAT, asked)["choices"][0]["message"]["content"],
        "".join(event["choices"][0]["delta"].get("content", "") for event in events),
        server.json("/v1/messages", {"messages": [user([cue, PICTURE])]})["content"][0]["text"],
        server.json("/v1/responses", {"input": [user([cue, {"type": "input_image"}])]} | direct)["output"][0][
            "content"
        ][0]["text"],
        server.json("/api/chat", {"messages": [user("[text]") | {"images": ["AAAA"]}]} | direct)["message"]["content"],
        server.json("/api/generate", {"prompt": "[text]", "images": ["AAAA"]} | direct)["response"],
    ] == [NOTICE + TEXT] * 6

    later = {"messages": [*asked["messages"], said("assistant", NOTICE + "B"), user("C")]} | direct
    assert server.json(CHAT, later)["choices"][0]["message"]["content"] == TEXT
    assert_prompt(server, CHAT, later, turns(("user", f"[text]\n{NOTE}"), ("assistant", "B"), ("user", "C")) + CLOSED)


def test_a_notice_never_spoils_json(server):
    shape = {"json_schema": PLACE_SCHEMA, "enable_thinking": False}
    refusal = server.json(CHAT, {"messages": [user([IMAGE])]} | shape, status=400)
    assert "cannot answer about the image" in refusal["error"]["message"]
    reply = server.chat([user("[json]"), calling("look"), said("tool", [IMAGE])], **shape)
    assert json.loads(reply["choices"][0]["message"]["content"])["size"] == 3


@pytest.mark.parametrize(("ending", "when_off"), [("", ""), ("<think>\n", "<think>\n\n</think>\n\n")])
def test_only_a_thought_that_the_template_opens_is_closed(tmp_path, ending, when_off):
    """Neither template has a switch. The first shows thoughts only in past turns, as an instruct model's may."""
    with serve(tmp_path, "user_results", f"{{% set ending = {ending!r} %}}") as server:
        expected = turns(("user", "A")) + "<|im_start|>assistant\n" + when_off
        assert_prompt(server, "/v1/messages", {"messages": [user("A")]}, expected)
        assert_prompt(server, CHAT, {"messages": [user("A")], "enable_thinking": False}, expected)


def test_thoughts_are_kept_when_the_client_asks(tmp_path):
    expected = turns(("user", "A"), ("assistant", "<think>\nT\n</think>\n\nB"), ("user", "C")) + CLOSED
    with serve(tmp_path, "user_results") as server:
        messages = [
            user("A"),
            said("assistant", [{"type": "thinking", "thinking": "T"}, {"type": "text", "text": "B"}]),
            user("C"),
        ]
        edits = {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}
        assert_prompt(server, "/v1/messages", {"messages": messages, "context_management": edits}, expected)
        items = [user("A"), {"type": "reasoning", "content": "T"}, said("assistant", "B"), user("C")]
        assert_prompt(
            server, "/v1/responses", {"input": items, "reasoning": {"effort": "none", "context": "all_turns"}}, expected
        )


@pytest.mark.parametrize("empty_thought", ["", "<|channel>thought\n<channel|>"])
def test_gemmas_turn_is_reopened_after_a_result(tmp_path, empty_thought):
    calls = (
        "<|turn>user\nA<turn|>\n<|turn>model\n<|tool_call>call:edit{}<tool_call|><|tool_call>call:look{}<tool_call|>"
    )
    results = "".join(
        f'<|tool_response>response:{name}{{value:<|"|>R<|"|>}}<tool_response|>' for name in ("edit", "look")
    )
    endings = {
        ("", False): "",
        ("", True): "<|channel>thought\n",
        ("I will look.", False): "I will look.<turn|>\n<|turn>model\n" + empty_thought,
        ("I will look.", True): "I will look.<turn|>\n<|turn>model\n<|channel>thought\n",
    }
    with serve(tmp_path, "inner_results", "{% set empty_thought = true %}" if empty_thought else "") as server:
        for (text, thinks), ending in endings.items():
            messages = [user("A"), calling("edit", "look", text=text), said("tool", "R"), said("tool", "R")]
            system = "<|turn>system\n<|think|>\n<turn|>\n" if thinks else ""
            assert_prompt(
                server, "/api/chat", {"messages": messages, "think": thinks}, system + calls + results + ending
            )
        assert_prompt(
            server, "/v1/messages", {"messages": [user("A")]}, "<|turn>user\nA<turn|>\n<|turn>model\n" + empty_thought
        )


def test_gemmas_later_messages_stay_inside_a_turn(tmp_path):
    call = '<|tool_call>call:look{}<tool_call|><|tool_response>response:look{value:<|"|>R<|"|>}<tool_response|>'
    question = "A<turn|>\nB"  # only the template's own ending counts
    messages = [user(question), calling("look", text="C"), said("tool", "R"), calling("look"), said("tool", "R")]
    expected = f"<|turn>user\n{question}<turn|>\n<|turn>model\n{call}C<turn|>\n<|turn>model\n{call}"
    with serve(tmp_path, "inner_results") as server:
        assert_prompt(server, "/api/chat", {"messages": messages, "think": False}, expected)


@pytest.mark.parametrize("text", ["", "With text, which the template drops."])
def test_parallel_calls_fit_a_template_that_takes_only_one(tmp_path, text):
    edit, look = (json.dumps({"name": name, "parameters": {}}) for name in ("edit", "look"))
    joined = [("assistant", f"{edit}; {look}"), ("ipython", '"e"'), ("ipython", '"l"')]
    apart = [("assistant", edit), ("ipython", '"e"'), ("assistant", look), ("ipython", '"l"')]
    pairs = [("user", "edit look\nA"), *(apart if text else joined)]
    expected = "".join(f"<|start_header_id|>{role}<|end_header_id|>\n\n{words}<|eot_id|>" for role, words in pairs)
    messages = [user("A"), calling("edit", "look", text=text), said("tool", "e"), said("tool", "l")]
    with serve(tmp_path, "one_call") as server:
        opening = "<|start_header_id|>assistant<|end_header_id|>\n\n"
        assert_prompt(server, CHAT, {"messages": messages, "tools": TOOLS}, expected + opening)


def test_mistrals_form_holds_through_any_history(tmp_path):
    start = [said("system", "S"), user("A"), user("B")]
    asked = "[AVAILABLE_TOOLS]edit look[/AVAILABLE_TOOLS][INST]S\n\n{}[/INST]"
    call = '[TOOL_CALLS][{"name": "look", "arguments": {}, "id": "abcDEF123"}]<|im_end|>'
    call += "[TOOL_RESULTS]abcDEF123 R[/TOOL_RESULTS]"

    def history(call_id, *more):
        return {"messages": [*start, calling("look", ids=[call_id]), said("tool", "R"), *more], "tools": TOOLS}

    with serve(tmp_path, "brackets") as server:
        assert_prompt(server, CHAT, {"messages": start, "tools": TOOLS}, asked.format("A\n\nB"))
        assert_prompt(server, CHAT, history("abcDEF123"), asked.format("A\n\nB") + call)
        expected = f"[INST]A\n\nB[/INST]{call}[no answer was given]<|im_end|>" + asked.format("C")
        assert_prompt(server, CHAT, history("abcDEF123", user("C")), expected)
        assert_prompt(server, CHAT, history("abcDEF123", said("assistant", ""), user("C")), expected)

        short, long = (
            server.json(CHAT, history(name) | {"max_tokens": 0}) for name in ("abcDEF123", "toolu_" + "7" * 24)
        )
        assert long["usage"]["prompt_tokens"] == short["usage"]["prompt_tokens"]
        assert (
            cached(server.json(CHAT, history("toolu_" + "7" * 24) | {"max_tokens": 0}))
            == long["usage"]["prompt_tokens"] - 1
        )


def test_what_a_template_would_leave_out_is_shown_as_text(tmp_path):
    source = "{% for m in messages if m.role in ('user', 'assistant') %}{{ m.role }}: {{ m.content }};{% endfor %}"
    with Server(write_reciter(tmp_path / "model.gguf", SCRIPTS, source)) as server:
        assert_prompt(server, CHAT, {"messages": [said("system", "S"), user("A")]}, "user: S\n\nA;")


GEMMA_PROMPT = "<start_of_turn>user\nS\n\nA<end_of_turn>\n<start_of_turn>model\n"
BARE_GEMMA = {
    "general.architecture": "gemma3",
    "gemma3.attention.layer_norm_rms_epsilon": 1e-6,
    "tokenizer.chat_template": None,
}


def test_a_base_model_gets_no_template(ridge, tmp_path):
    model = write_hybrid(tmp_path / "model.gguf", BARE_GEMMA)
    assert "no chat template" in ridge.refusal("render", model, "-", stdin=json.dumps({"messages": [user("A")]}))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"tokenizer.chat_template": "chatml"}, turns(("system", "S"), ("user", "A")) + "<|im_start|>assistant\n"),
        ({"tokenizer.chat_template": "gemma"}, GEMMA_PROMPT),
        (BARE_GEMMA | {"gemma3.rope.global.freq_base": 1e6}, GEMMA_PROMPT),
    ],
    ids=["chatml", "gemma", "ollama"],
)
def test_a_template_may_be_a_name(ridge, tmp_path, keys, expected):
    request = json.dumps({"messages": [said("system", "S"), user("A")]})
    assert ridge("render", write_hybrid(tmp_path / "model.gguf", keys), "-", stdin=request).stdout == expected


@pytest.mark.parametrize("source", ["rwkv-world", "User: {{ prompt }}\nAssistant:"])
def test_a_template_that_never_prints_the_messages_is_refused(ridge, tmp_path, source):
    model = write_reciter(tmp_path / "model.gguf", SCRIPTS, source)
    words = f"'{re.escape(source[:10])}.*' never prints the messages"
    assert re.search(words, ridge.refusal("run", model, "A", "-n", 1, "--device", "cpu"))
    with Server(model) as server:
        assert re.search(words, server.json(CHAT, {"messages": [user("A")]}, status=400)["error"]["message"])
        assert server.json("/v1/completions", {"prompt": "[text] and so"})["choices"][0]["text"] == TEXT


def test_a_template_for_one_message_refuses_a_conversation(tmp_path):
    with Server(write_reciter(tmp_path / "model.gguf", SCRIPTS, "Q: {{ messages[-1].content }} A:")) as server:
        assert_prompt(server, CHAT, {"messages": [said("system", "S"), user("A"), user("B")]}, "Q: S\n\nA\n\nB A:")
        refusal = server.json(CHAT, {"messages": [user("A"), said("assistant", "B"), user("C")]}, status=400)
        assert "only part of a conversation" in refusal["error"]["message"]
