"""Each family's images in a prompt, against transformers' processors and chat templates."""

import pytest
import vision_models
from image_files import data_url, saved
from rendering import render
from serving import PUBLISHED, STRICT_XML, user
from vision_models import marker_of, noise

pytestmark = pytest.mark.extra

CHAT = "/v1/chat/completions"
PARTS = ["Compare\n", noise(50, 20), " with", noise(9, 70, 1), noise(30, 30, 2), "\nplease."]
PUBLISHERS = {"qwen3_5": "Qwen3.5-4B", "gemma4": "google-gemma-4-31B-it"}


@pytest.fixture(scope="module", params=["smolvlm", "qwen3_5", "gemma3", "gemma4"])
def seeing(request, tmp_path_factory):
    return vision_models.write(tmp_path_factory.mktemp("templates") / request.param, request.param)


def content(kind="image_url"):
    return [
        {"type": "text", "text": part} if isinstance(part, str) else {"type": kind, kind: data_url(saved(part))}
        for part in PARTS
    ]


def expanded(seeing, text):
    images = (part for part in PARTS if not isinstance(part, str))
    first, *others = text.split(marker_of(seeing.family))
    return first + "".join(seeing.expansion(image) + other for image, other in zip(images, others, strict=True))


def test_the_tokens_are_those_of_transformers(seeing):
    tokens = render(seeing.folder, CHAT, {"messages": [user(content())]})["tokens"]
    assert tokens == seeing.tokens(PARTS)


def test_a_template_that_knows_no_images_gets_the_same_text(seeing):
    prompt = render(seeing.folder, CHAT, {"messages": [user(content())]}, "--template", STRICT_XML)["prompt"]
    assert "".join(part if isinstance(part, str) else seeing.expansion(part) for part in PARTS) in prompt


@pytest.mark.parametrize("seeing", PUBLISHERS, indirect=True)
def test_the_publishers_template_places_them(seeing):
    from transformers.utils.chat_template_utils import render_jinja_template

    template = PUBLISHED / f"{PUBLISHERS[seeing.family]}.jinja"
    if not template.exists():
        pytest.skip(f"needs {template}")
    variables = {"chat_template": template.read_text(), "add_generation_prompt": True, "bos_token": "<bos>"}
    (expected,), _ = render_jinja_template([[user(content("image"))]], **variables)
    assert render(seeing.folder, CHAT, {"messages": [user(content())]}, "--template", template)["prompt"].endswith(
        expanded(seeing, expected)
    )

    call = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "look", "arguments": "{}"}}]}
    messages = [user("Look."), call, {"role": "tool", "tool_call_id": "c", "content": content()}]
    prompt = render(seeing.folder, CHAT, {"messages": messages}, "--template", template)["prompt"]
    assert all(part.strip() in prompt if isinstance(part, str) else seeing.expansion(part) in prompt for part in PARTS)
