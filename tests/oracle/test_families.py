"""Conversations with gpt-oss, Muse Glimmer, Devstral, Mistral 3 and Qwen3-Coder-Next, in the forms of each."""

import json
import os
import re
import subprocess
import time
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pytest
import upstream
from api_cases import EDIT, PLACE, PLACE_SCHEMA, TEXT, THOUGHT, TOOLS, looking, said
from conversations import Chat, Messages, Ollama, Responses
from families import (
    CODER,
    CODER_NEXT,
    DEVSTRAL,
    DONE,
    HARMONY,
    MINISTRAL,
    MISTRAL_WITH_IDS,
    RECIPIENTS,
    SEEN,
    atem_call,
    compact,
    on_channels,
)
from rendering import render
from serving import PUBLISHED, SILENT, Server, user, wait_for
from speller import BREAK

CHAT = "/v1/chat/completions"
# Each with the name of its published template in llama.cpp's collection, if that has one.
FAMILIES = {
    "gpt-oss": (HARMONY, "openai-gpt-oss-120b"),
    "muse-glimmer": (RECIPIENTS, "muse-glimmer"),
    "devstral": (DEVSTRAL, "unsloth-mistral-Devstral-Small-2507"),
    "ministral": (MINISTRAL, "mistralai-Ministral-3-14B-Reasoning-2512"),
    "mistral-ids": (MISTRAL_WITH_IDS, None),
    "coder": (CODER, "Qwen3-Coder"),
    "coder-next": (CODER_NEXT, None),
}
# Those that it lacks are used if they are at hand.
LOCAL_TEMPLATES = {"devstral": "*Devstral*2512*.jinja", "coder-next": "*Qwen3-Coder-Next*.jinja"}


def collected(name):
    try:
        return upstream.template(name).read_text()
    except subprocess.CalledProcessError:
        pytest.skip("needs llama.cpp's source")


@pytest.fixture
def source(request):
    """Read only now, so that listing the tests downloads nothing."""
    return request.param()


def with_templates(*names):
    """Each family with our template, and with its published ones."""
    cases = []
    for name in names:
        family, stem = FAMILIES[name]
        readers = {stem: partial(collected, stem)} if stem else {}
        if name in LOCAL_TEMPLATES:
            readers |= {path.stem: path.read_text for path in sorted(PUBLISHED.glob(LOCAL_TEMPLATES[name]))}
        cases.append(pytest.param(family, family.source, id=name))
        cases += [
            pytest.param(family, read, id=f"published-{stem}", marks=pytest.mark.extra)
            for stem, read in readers.items()
        ]
    return pytest.mark.parametrize(("family", "source"), cases, indirect=["source"])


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
    dated.write_text(re.sub(r"strftime_now\(.(.*?).\)", lambda call: repr(date.strftime(call[1])), source))
    tokens = render(server.sent.model, CHAT, {"messages": messages, "tools": TOOLS}, "--template", dated)["tokens"]
    usage = server.json("/v1/completions", {"prompt": tokens, "max_tokens": 0})["usage"]
    return usage["prompt_tokens_details"]["cached_tokens"] > len(tokens) / 2


@with_templates("gpt-oss", "muse-glimmer")
def test_a_conversation_keeps_its_date_across_a_restart_and_a_new_one_gets_todays(tmp_path, family, source):
    """The two zones are 24 hours apart, and it is about noon in both."""
    now = datetime.now(UTC)
    hours = (12 - now.hour) % 24 - 24
    zones = [os.environ | {"TZ": f"ZZZ{-shift:+}"} for shift in (hours, hours + 24)]
    today = now + timedelta(hours=hours + 24)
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


class Form:
    """The headers and tags of a family whose replies are made of messages."""

    def __init__(self, family):
        self.family = family
        if family is HARMONY:
            self.thought, self.answer = "<|channel|>analysis<|message|>", "<|channel|>final<|message|>"
            self.separator = "<|end|><|start|>assistant"
            self.call = "<|channel|>commentary to=functions.edit<|message|>" + compact(EDIT)
        else:
            self.thought, self.answer = " to=self<|message|>", " to=user<|message|>"
            self.separator = "<|eom|><|start|>assistant"
            self.call = " to={}<|message|>{}".format(*atem_call("edit", EDIT))
        self.quotation = f"It says {self.separator}{self.call} there."

    def serve(self, folder, *messages):
        scripts = {"[go]": self.separator.join(messages) + self.family.tags[0]}
        return serve(replace(self.family, scripts=scripts).write(folder))


@pytest.fixture(params=["gpt-oss", "muse-glimmer"])
def form(request):
    return Form(FAMILIES[request.param][0])


def test_a_call_that_is_spelled_in_ordinary_tokens_stays_text(tmp_path, form):
    quoted = spelled(form.quotation)
    cases = [
        ((form.thought + quoted, form.answer + DONE), (form.quotation, DONE, [])),
        ((form.thought + quoted, form.call), (form.quotation, "", [EDIT])),
        ((form.thought + SEEN, form.answer + quoted), (SEEN, form.quotation, [])),
        ((spelled(form.call),), ("", form.call.partition("<|message|>")[2], [])),
    ]
    for messages, expected in cases:
        with form.serve(tmp_path, *messages) as server:
            assert parts(server, "[go]", tools=TOOLS, max_tokens=1000) == expected


def test_a_spelled_call_counts_where_no_prose_may_stand(tmp_path, form):
    with form.serve(tmp_path, form.thought + spelled(form.quotation), spelled(form.call)) as server:
        for demand in {"tool_choice": "required"}, {"response_format": {"type": "json_object"}}:
            assert parts(server, "[go]", tools=TOOLS, max_tokens=1000, **demand) == (form.quotation, "", [EDIT])
    with form.serve(tmp_path, form.call + spelled(form.separator + form.call)) as server:
        for choice in "auto", "required":
            assert parts(server, "[go]", tools=TOOLS, max_tokens=1000, tool_choice=choice) == ("", "", [EDIT, EDIT])


def next_prompt(server, *messages):
    """How many tokens the server finds in it, and how many the template does."""
    request = {"messages": [user("[go]"), *messages], "tools": TOOLS}
    usage = server.json(CHAT, request | SILENT)["usage"]
    return usage["prompt_tokens"], len(render(server.sent.model, CHAT, request)["tokens"])


def test_a_reply_that_quotes_tags_gets_its_own_tokens_back(tmp_path, form):
    """The template drops the line after the thought, so the reply's own tokens are not the template's."""
    with form.serve(tmp_path, form.thought + spelled(f"It says {form.answer}.\n"), form.call) as server:
        reply = server.chat([user("[go]")], tools=TOOLS, max_tokens=1000)
        message = reply["choices"][0]["message"]
        result = said("tool", "B", tool_call_id=message["tool_calls"][0]["id"])
        new_tokens = form.family.length(form.family.result.format("edit", "B") + form.family.opening)
        assert next_prompt(server, message, result)[0] == reply["usage"]["total_tokens"] + new_tokens


def test_a_clients_quotation_of_a_call_does_not_become_that_call(tmp_path, form):
    with form.serve(tmp_path, form.call) as server:
        assert parts(server, "[go]", tools=TOOLS, max_tokens=1000) == ("", "", [EDIT])
        served, rendered = next_prompt(server, said("assistant", form.separator + form.call), user("B"))
        assert served == rendered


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
