"""Drafts that are drawn with the sampler's noise, through the command line and the server."""

import pytest
from drafting import QUICK, reply, write_with_head
from serving import Server, user

SAMPLING = ("--seed", 5, "--temp", 1, "--top-k", 20, "--presence-penalty", 0.3)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_with_head(tmp_path_factory.mktemp("drafts") / "hybrid.gguf")


@pytest.mark.extra
def test_a_gpu_draws_the_same_drafts_and_text_as_the_cpu(ridge, model):
    plain = reply(ridge, model, *SAMPLING, "--device", "cpu", "--spec", "off")
    flags = (*SAMPLING, "--spec", 3, "--draft-vocab", 3)
    cpu, gpu = (reply(ridge, model, *flags, "--device", device, *QUICK[device]) for device in ("cpu", "vulkan"))
    assert gpu["tokens"] == cpu["tokens"] == plain["tokens"]
    assert gpu["speculation"]["mtp"] == cpu["speculation"]["mtp"]
    assert cpu["speculation"]["mtp"]["accepted"] > 0


def test_a_seed_gives_the_same_reply_under_a_grammar(model):
    schema = {"type": "array", "items": {"type": "string", "maxLength": 20}, "minItems": 4}
    fields = {"max_tokens": 80, "temperature": 1, "presence_penalty": 0.3, "enable_thinking": False}
    fields["response_format"] = {"type": "json_schema", "json_schema": {"name": "list", "schema": schema}}

    def replies(spec):
        with Server(model, "-c", 1024, "--precision", "exact", "--spec", spec) as server:
            return [server.chat([user("abc")], seed=k, top_k=k, **fields)["choices"][0]["message"] for k in (0, 3, 20)]

    assert replies(3) == replies("off")
