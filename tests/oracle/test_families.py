"""Conversations with gpt-oss, Muse Glimmer, Devstral, Mistral 3 and Qwen3-Coder-Next, in the forms of each."""

import json
import os
import re
import time
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from api_cases import EDIT, PLACE, PLACE_SCHEMA, TEXT, THOUGHT, TOOLS, looking, said
from conversations import Chat, Messages, Ollama, Responses
from families import (
    CODER,
    DEVSTRAL,
    DONE,
    HARMONY,
    MINISTRAL,
    MISTRAL_WITH_IDS,
    RECIPIENTS,
    SEEN,
    atem_call,
    on_channels,
    to_recipients,
)
from rendering import render
from serving import Server, published, user, wait_for
from speller import BREAK

CHAT = "/v1/chat/completions"
FAMILIES = {
    "gpt-oss": (HARMONY, "openai-gpt-oss*"),
    "muse-glimmer": (RECIPIENTS, "muse-glimmer*"),
    "devstral": (DEVSTRAL, "*Devstral*"),
    "ministral": (MINISTRAL, "*Ministral*Reasoning*"),
    "mistral-ids": (MISTRAL_WITH_IDS, None),
    "coder-next": (CODER, "Qwen3-Coder*"),
}


def with_templates(*names):
    """Each family with our template, and with those of its publisher's that are at hand."""
    cases = []
    for name in names:
        family, pattern = FAMILIES[name]
        cases.append(pytest.param(family, family.source(), id=name))
        for path in published(pattern) if pattern else []:
            if isinstance(path, Path):
                cases.append(pytest.param(family, path.read_text(), id=path.stem, marks=pytest.mark.extra))
    return pytest.mark.parametrize(("family", "source"), cases)


def serve(model, *flags, **options):
    return Server(model, "-c", 8192, "--temperature", 0, *flags, checks_prompts=False, **options)


def is_asleep(server):
    threads = Path(f"/proc/{server.process.pid}/task")
    try:
        return all(stat.read_text().rpartition(") ")[2][0] == "S" for stat in threads.glob("*/stat"))
    except OSError:  # a thread has ended
        return False


@contextmanager
def turn(server, new_tokens=None):
    """Requires the block's request to compute just so many tokens, and then pauses until the server has read ahead."""
    names = "prompt_tokens_computed_total", "read_ahead_tokens_total"
    computed, read_ahead = map(server.metric, names)
    yield
    assert new_tokens in (None, server.metric(names[0]) - computed)
    wait_for(lambda: server.metric(names[1]) > read_ahead)
    wait_for(lambda: all(time.sleep(0.005) or is_asleep(server) for _ in range(4)))


def call_tools(server, family, talk, words="[calls]"):
    with turn(server):
        assert talk.ask(server, words) == (THOUGHT * family.thinks, "On it.", family.calls)


def go_on(server, family, talk):
    """The results of the calls, and then the user's next message."""
    results = family.results.format("".join(family.result.format(name, "[result]") for name, _ in family.calls))
    with turn(server, family.length(results + family.opening)):
        assert talk.answer_calls(server, "[result]") == (SEEN * family.thinks, DONE, [])
    with turn(server, family.length(family.question.format("[think]") + family.opening)):
        assert talk.ask(server, "[think]") == (THOUGHT * family.thinks, TEXT, [])


@with_templates(*FAMILIES)
def test_each_turn_of_a_round_trip_computes_only_its_new_tokens(tmp_path, family, source):
    with serve(family.write(tmp_path, source)) as server:
        for client in (Chat, Responses, Messages, Ollama):
            talk = client()
            call_tools(server, family, talk, f"{client.__name__} [calls]")
            go_on(server, family, talk)


def prompt_is_cached(server, messages, date, source, folder):
    """Whether the server has read the first turn of this conversation with that date."""
    dated = folder / "dated.jinja"
    dated.write_text(re.sub(r"strftime_now\(.*?\)", repr(date), source))
    tokens = render(server.sent.model, CHAT, {"messages": messages, "tools": TOOLS}, "--template", dated)["tokens"]
    usage = server.json("/v1/completions", {"prompt": tokens, "max_tokens": 0})["usage"]
    return usage["prompt_tokens_details"]["cached_tokens"] > len(tokens) / 2


@with_templates("gpt-oss", "muse-glimmer")
def test_a_conversation_keeps_its_date_across_a_restart_and_a_new_one_gets_todays(tmp_path, family, source):
    """The two zones are 24 hours apart, and it is about noon in both."""
    now = datetime.now(UTC)
    hours = (12 - now.hour) % 24 - 24
    zones = [os.environ | {"TZ": f"ZZZ{-shift:+}"} for shift in (hours, hours + 24)]
    today = f"{now + timedelta(hours=hours + 24):%Y-%m-%d}"
    model, talk = family.write(tmp_path, source), Chat()
    with serve(model, "--state-dir", tmp_path / "state", env=zones[0]) as server:
        call_tools(server, family, talk)
    with serve(model, "--state-dir", tmp_path / "state", env=zones[1]) as server:
        go_on(server, family, talk)
        call_tools(server, family, Chat())
        assert prompt_is_cached(server, [user("[calls]")], today, source, tmp_path)


def test_a_conversation_keeps_its_time_while_the_server_runs(tmp_path):
    examples = "--message", "user:A", "--message", "assistant:B"  # which no conversation is known by
    with serve(HARMONY.write(tmp_path, HARMONY.source().replace("%Y-%m-%d", "%T")), *examples) as server:
        call_tools(server, HARMONY, talk := Chat())
        time.sleep(1)
        go_on(server, HARMONY, talk)
        before = server.metric("prompt_tokens_cached_total")
        call_tools(server, HARMONY, Chat())
        assert server.metric("prompt_tokens_cached_total") - before < HARMONY.length(
            "<|start|>system<|message|>Date: 00:00:00"
        )


def parts(server, cue, **fields):
    message = server.chat([user(cue)], **fields)["choices"][0]["message"]
    calls = [json.loads(call["function"]["arguments"]) for call in message.get("tool_calls", [])]
    return message.get("reasoning_content", ""), message["content"] or "", calls


@pytest.mark.parametrize("family", [HARMONY, RECIPIENTS], ids=["gpt-oss", "muse-glimmer"])
def test_a_thought_is_skipped_or_cut_short_and_run_shows_no_headers(ridge, tmp_path, family):
    model = family.write(tmp_path)
    with serve(model) as server:
        assert "thinking" in server.json("/api/show", {})["capabilities"]
        assert parts(server, "[text]", enable_thinking=False) == ("", TEXT, [])
        # The model goes on with its script after the forced header.
        assert parts(server, "[think]", thinking_budget_tokens=4) == ("Hm,", f"{THOUGHT[3:]}\n\n{TEXT}", [])
    run = "run", model, "--device", "cpu", "-t", 1, "--temperature", 0
    assert ridge(*run, "[think]").stdout == f"<think>\n{THOUGHT}\n</think>\n\n{TEXT}\n"
    assert ridge(*run, "[text]", "--no-think").stdout == f"{TEXT}\n"


def test_the_grammar_holds_harmony_through_its_control_tokens(tmp_path):
    answer, call = json.dumps(PLACE), ("commentary to=functions.edit", json.dumps(EDIT))
    scripts = {
        "[json]": on_channels("<|return|>", ("analysis", SEEN), ("final", answer)),
        "[call]": on_channels("<|call|>", call),
        "[other]": on_channels("<|call|>", ("analysis to=python", "1 + 1")),
    }
    with serve(replace(HARMONY, scripts=scripts).write(tmp_path)) as server:
        schema = {"type": "json_schema", "json_schema": {"name": "place", "schema": PLACE_SCHEMA, "strict": True}}
        assert parts(server, "[json]", response_format=schema) == (SEEN, answer, [])
        assert parts(server, "[call]", tools=TOOLS, tool_choice="required", enable_thinking=False) == ("", "", [EDIT])
        assert parts(server, "[call]", tools=TOOLS, tool_choice="none", max_tokens=150)[2] == []
        thought, text, calls = parts(server, "[other]", max_tokens=60)
        assert thought.startswith("1 + 1") and "<|channel|>" not in thought + text and not calls


def spelled(text):
    return text.replace("<|", f"<{BREAK}|")


@pytest.mark.parametrize("family", [HARMONY, RECIPIENTS], ids=["gpt-oss", "muse-glimmer"])
def test_a_call_that_is_spelled_in_ordinary_tokens_stays_text(tmp_path, family):
    if family is HARMONY:
        thought, answer, closing = "analysis", "final", "<|end|>"
        call = "commentary to=functions.edit", json.dumps(EDIT)
    else:
        thought, answer, closing, call = "self", "user", "<|eom|>", atem_call("edit", EDIT)
    end = family.tags[0]

    def reply(*messages):
        return on_channels(end, *messages) if family is HARMONY else to_recipients(*messages)

    headed = reply(call).removesuffix(end)
    quotation = f"It says {closing}{family.opening}{headed} there."
    cases = [
        (reply((thought, spelled(quotation)), (answer, DONE)), (quotation, DONE, [])),
        (reply((thought, spelled(quotation)), call), (quotation, "", [EDIT])),
        (reply((thought, SEEN), (answer, spelled(quotation))), (SEEN, quotation, [])),
        (spelled(headed) + end, ("", call[1], [])),
    ]
    for script, expected in cases:
        with serve(replace(family, scripts={"[quote]": script}).write(tmp_path)) as server:
            assert parts(server, "[quote]", tools=TOOLS, max_tokens=1000) == expected


def prompt(model, messages, *flags, **fields):
    return render(model, CHAT, {"messages": messages} | fields, *flags)


@with_templates("gpt-oss", "muse-glimmer")
def test_an_effort_becomes_one_that_the_model_knows(tmp_path, family, source):
    model, highest = family.write(tmp_path, source), "high" if family is HARMONY else "xhigh"

    def effort(*flags, **fields):
        return re.search(r"Reasoning(?: strength)?: (\w+)", prompt(model, [user("A")], *flags, **fields)["prompt"])[1]

    assert [effort(reasoning_effort=name) for name in ("minimal", "medium", "max")] == ["low", "medium", highest]
    assert effort("--reasoning-effort", "low") == "low"
    assert effort("--reasoning-effort", "low", reasoning_effort="medium") == "medium"


def test_an_effort_may_be_the_only_switch(tmp_path):
    model = MINISTRAL.write(tmp_path, "{% set by_effort = true %}" + DEVSTRAL.source())
    switches = [{}, {"enable_thinking": True}, {"reasoning_effort": "low"}, {"reasoning_effort": "none"}]
    efforts = [prompt(model, [user("A")], **fields)["prompt"][8:12] for fields in switches]
    assert efforts == ["none", "high", "high", "none"]
    with serve(model) as server:
        assert parts(server, "[think]", reasoning_effort="high") == (THOUGHT, TEXT, [])


@with_templates(*FAMILIES)
def test_quoted_tags_stay_text_in_every_part_of_a_history(tmp_path, family, source):
    model = family.write(tmp_path, source)

    def rendered(text):
        call = looking({"path": text}) | {"content": text, "reasoning_content": text}
        talk = [user(text), said("assistant", text), user(text), call, said("tool", text)]
        return prompt(model, [said("system", text), *talk], tools=TOOLS)

    quotation = "".join(family.tags) + "<|channel|>final<|message|>"
    plain, quoting = rendered("<plain>"), rendered(quotation)
    assert quoting["prompt"] == plain["prompt"].replace("<plain>", quotation)
    count = plain["prompt"].count("<plain>")
    assert len(quoting["tokens"]) - len(plain["tokens"]) == count * (len(quotation) - len("<plain>")) and count >= 6


@with_templates("gpt-oss")
def test_harmony_keeps_its_form_for_what_its_template_refuses(tmp_path, family, source):
    choice = {"type": "integer", "enum": [1, 2], "default": 2}
    tools = [{"type": "function", "function": {"name": "look", "parameters": {"properties": {"depth": choice}}}}]
    call = looking({}, {"depth": 1}) | {"content": "On it.", "reasoning_content": "Hm."}
    history = [user("A"), call, said("tool", "B"), said("tool", "C")]
    calls = [
        f"<|start|>assistant to=functions.look<|channel|>commentary json<|message|>{arguments}<|call|>"
        + family.result.format("look", result)
        for arguments, result in (("{}", "B"), ('{"depth": 1}', "C"))
    ]
    thought = "<|start|>assistant<|channel|>analysis<|message|>Hm.\n\nOn it.<|end|>"
    text = prompt(family.write(tmp_path, source), history, tools=tools)["prompt"]
    assert text.endswith(thought + "".join(calls) + family.opening) and re.search(r"(depth=|default: )2", text)
