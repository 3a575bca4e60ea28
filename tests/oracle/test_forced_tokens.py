"""What a grammar forces is read in one pass, and changes nothing in the reply."""

import json
from contextlib import ExitStack

import pytest
from api_cases import PLACE_SCHEMA, TOOLS, xml_call
from drafting import answer
from serving import STRICT_XML, Server, write_reciter

SCRIPTS = {
    "[look]": xml_call("look", path="src/a.py"),
    "[edit]": xml_call("edit", id="007", code="x = 1"),
    "[json]": json.dumps({"city": "Bern", "size": 3}),
}
JSON_ANSWER = {"response_format": {"type": "json_schema", "json_schema": {"name": "place", "schema": PLACE_SCHEMA}}}


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """Each script has a model of its own, since a grammar cannot tell apart two tokens of the same bytes."""
    folder = tmp_path_factory.mktemp("forced")
    started = {}
    with ExitStack() as stack:

        def serve(cue, spec):
            if (cue, spec) not in started:
                model = write_reciter(folder / f"{cue}{spec}.gguf", {cue: SCRIPTS[cue]}, STRICT_XML.read_text())
                started[cue, spec] = stack.enter_context(
                    Server(model, "-c", 2048, "--spec", spec, checks_prompts=False)
                )
            return started[cue, spec]

        yield serve


def ask(server, cue, **fields):
    """The reply, its tokens' log probabilities, and the passes after the prompt's."""
    before = server.metric("decode_passes_total")
    *reply, chances = answer(server, {"temperature": 0, "logprobs": True} | fields, cue)
    return reply, chances, server.metric("decode_passes_total") - before


@pytest.mark.parametrize("spec", ["auto", 7])
@pytest.mark.parametrize("choice", ["auto", "required"])
def test_a_call_takes_a_third_fewer_passes_than_it_has_tokens(servers, spec, choice):
    for cue in ("[look]", "[edit]"):
        fields = {"tools": TOOLS, "tool_choice": choice}
        expected, chances, plain_passes = ask(servers(cue, "off"), cue, **fields)
        reply, drafted_chances, passes = ask(servers(cue, spec), cue, **fields)
        assert reply == expected and reply[1] == "tool_calls"
        assert drafted_chances == pytest.approx(chances, abs=1e-3)
        assert plain_passes + 1 == reply[2] and passes + 1 <= reply[2] * 2 / 3


def test_limits_stop_strings_and_seeds_act_inside_forced_text_as_they_do_without_drafts(servers):
    cases = [("[look]", {"tools": TOOLS, "max_tokens": limit}) for limit in range(1, 9)]
    cases += [("[json]", JSON_ANSWER | {"stop": [stop]}) for stop in ('ty":', "siz")]
    # So hot that the model often spells forced text in other tokens.
    hot = {"tools": TOOLS, "tool_choice": "required", "temperature": 2, "top_k": 0, "top_p": 1, "max_tokens": 60}
    hot["logit_bias"] = dict.fromkeys(map(str, range(256)), 17)
    cases += [("[look]", hot | {"seed": seed}) for seed in range(4)]
    replies = []
    for cue, fields in cases:
        plain, drafted = (ask(servers(cue, spec), cue, **fields) for spec in ("off", 7))
        assert drafted[0] == plain[0] and drafted[1] == pytest.approx(plain[1], abs=1e-3)
        replies.append(plain[0])
    assert replies[9][0]["content"] == '{"city": "Bern", "' and len({str(reply) for reply in replies[-4:]}) > 1
    assert servers("[json]", 7).metric('draft_source_accepted_total{source="grammar"}') > 0
