"""Images on their way from each API, and from `ridge run`, into the prompt."""

import json
import resource

import anthropic
import ollama
import openai
import pytest
from image_files import MARKERS, WRITTEN, as_base64, claiming, data_url, saved, speckled, write_seeing_reciter
from PIL import Image
from rendering import render
from serving import SILENT, STRICT_XML, Server, cached, user, wait_for, write_reciter

CHAT = "/v1/chat/completions"
FIRST, SECOND = saved(speckled(20, 12)), saved(speckled(20, 12, seed=1))
CUT = FIRST[:-100]
SHOWN = f"({WRITTEN})"
CALL = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "look", "arguments": "{}"}}]}
ANSWER = {"role": "assistant", "content": "Seen it."}
CUT_NOTE = "[image left out: the PNG file is cut short or damaged]"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_seeing_reciter(tmp_path_factory.mktemp("pictures"), {"@look": "Seen it."})


@pytest.fixture(scope="module")
def server(model):
    with Server(model, "-c", 8192, checks_prompts=False) as running:
        resource.prlimit(running.process.pid, resource.RLIMIT_DATA, (10**9, 10**9))
        yield running


def text(words):
    return {"type": "text", "text": words}


def image(file):
    return {"type": "image_url", "image_url": {"url": file if isinstance(file, str) else data_url(file)}}


def block(file):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": as_base64(file)}}


def item(file):
    return {"type": "input_image", "image_url": data_url(file)}


def result(*parts):
    return {"role": "tool", "tool_call_id": "c", "content": parts}


def asking(file):
    """A question about the image, by route."""
    return {
        CHAT: {"messages": [user([image(file), text("@look")])]},
        "/v1/responses": {"input": [user([item(file), {"type": "input_text", "text": "@look"}])]},
        "/v1/messages": {"messages": [user([block(file), text("@look")])]},
        "/api/chat": {"messages": [user("@look") | {"images": [as_base64(file)]}]},
        "/api/generate": {"prompt": "@look", "images": [as_base64(file)]},
    }


def turns(model, messages, *flags, route=CHAT):
    prompt = render(model, route, {"input" if "responses" in route else "messages": messages}, *flags)["prompt"]
    return [turn.split("\n", 1)[1] for turn in prompt.split("<|im_end|>\n")[:-1]]


def reply_to(server, messages):
    return server.chat(messages)["choices"][0]["message"]["content"]


@pytest.mark.parametrize("route", asking(FIRST))
def test_every_api_shows_the_image_before_the_question(model, route):
    prompt = render(model, route, asking(FIRST)[route])["prompt"]
    assert prompt == f"<|im_start|>user\n{SHOWN}@look<|im_end|>\n<|im_start|>assistant\n"


def test_the_official_clients_send_images_and_count_their_tokens(server, model):
    bodies = asking(FIRST)
    tokens = len(render(model, CHAT, bodies[CHAT])["tokens"])
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none")
    reply = client.chat.completions.create(model="m", **bodies[CHAT])
    assert (reply.choices[0].message.content, reply.usage.prompt_tokens) == ("Seen it.", tokens)
    reply = client.responses.create(model="m", **bodies["/v1/responses"])
    assert (reply.output_text, reply.usage.input_tokens) == ("Seen it.", tokens)
    assert server.json("/v1/responses/input_tokens", bodies["/v1/responses"])["input_tokens"] == tokens
    messages = anthropic.Anthropic(base_url=server.url, api_key="none").messages
    assert messages.create(model="m", max_tokens=9, **bodies["/v1/messages"]).content[0].text == "Seen it."
    assert messages.count_tokens(model="m", **bodies["/v1/messages"]).input_tokens == tokens
    assert ollama.Client(server.url).generate("m", "@look", images=[FIRST]).response == "Seen it."


def test_a_tools_result_shows_its_images_where_the_template_cannot(model):
    use = {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "look", "input": {}}]}
    returned = user([{"type": "tool_result", "tool_use_id": "c", "content": [text("A"), block(FIRST)]}])
    call = {"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "c", "output": [text("A"), item(FIRST)]}
    for route, messages in {
        CHAT: [CALL, result(text("A"), image(FIRST))],
        "/v1/messages": [use, returned],
        "/v1/responses": [call, output],
    }.items():
        assert turns(model, [user("Q"), *messages], route=route)[-1] == f"A{WRITTEN}"
    assert turns(model, [user("Q"), CALL, result("A") | {"images": [as_base64(FIRST)]}])[-1] == f"{WRITTEN}A"


def test_a_template_that_takes_only_strings_still_shows_images(model):
    asked = user([text("A"), image(FIRST), image(SECOND), text("B"), text("C")])
    assert turns(model, [asked]) == [f"A{SHOWN}{SHOWN}B\nC"]
    assert turns(model, [asked], "--template", STRICT_XML) == [f"A{WRITTEN}{WRITTEN}B\nC"]


def test_text_cannot_pass_for_an_image(model):
    def markers(messages):
        tokens = render(model, CHAT, {"messages": messages})["tokens"]
        return [token for token in tokens if 259 <= token < 259 + len(MARKERS)]

    assert len(markers([user([image(FIRST)])])) == 7
    assert markers([user([text(WRITTEN), image(FIRST)]), CALL, result(text(WRITTEN))]) == markers(
        [user([image(FIRST)])]
    )


def test_base64_is_read_as_clients_write_it(model):
    digits = as_base64(FIRST)
    wrapped = "\r\n".join(digits[start : start + 76] for start in range(0, len(digits), 76))
    for url in (data_url(FIRST, "jpeg"), wrapped, digits.replace("+", "-").replace("/", "_").rstrip("=")):
        assert turns(model, [user([image(url)])]) == [SHOWN]


@pytest.mark.parametrize(
    ("file", "cause"),
    [(CUT, "cut short"), (b"%PDF-1.7", "not a PNG, JPEG, WebP or GIF"), (claiming("PNG", 8000), "cut short")]
    + [(claiming(kind, 50_000), "50000x50000 pixels") for kind in ("PNG", "JPEG", "WEBP", "GIF")],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_image_in_the_last_message_is_refused(server, file, cause):
    for route, body in asking(file).items():
        for stream in (False, True):
            error = json.dumps(server.json(route, body | {"stream": stream}, status=400))
            assert "image 1 of the user's last message" in error and cause in error


def test_no_address_or_path_is_opened(server, tmp_path):
    (tmp_path / "a.png").write_bytes(FIRST)
    for place in (f"{server.url}/health", str(tmp_path / "a.png"), (tmp_path / "a.png").as_uri()):
        for route, message in {
            CHAT: user([image(place)]),
            "/v1/messages": user([{"type": "image", "source": {"type": "url", "url": place}}]),
            "/api/chat": user("A") | {"images": [place]},
        }.items():
            assert "opens no address" in json.dumps(server.json(route, {"messages": [message]}, status=400))


def test_an_old_image_that_cannot_be_read_is_a_note(server, model):
    messages = [user([text("A"), image(CUT), image(FIRST)]), ANSWER, user("@look")]
    assert turns(model, messages)[0] == f"A\n{CUT_NOTE}{SHOWN}"
    assert reply_to(server, messages) == "Seen it."


@pytest.mark.parametrize("messages", [[user("@look"), CALL, result(image(CUT))], [user([image(CUT)]), user("@look")]])
def test_an_agent_goes_on_after_a_bad_image_and_is_told(server, model, messages):
    reply = reply_to(server, messages)
    assert reply == "[Ridge: the image was left out, because the PNG file is cut short or damaged.]\n\nSeen it."
    later = turns(model, [*messages, ANSWER | {"content": reply}, user("B")])
    assert CUT_NOTE in later and later[-2] == "Seen it."


def test_other_media_and_other_speakers_get_notes(model):
    messages = [{"role": "system", "content": [image(FIRST)]}, user([{"type": "input_audio"}])]
    assert turns(model, messages) == [
        "[image left out: only a user's message or a tool's result can hold one]",
        "[audio left out: this model reads only text and images]",
    ]


def test_the_images_of_a_request_are_limited_before_any_is_decoded(server):
    def refusal(files):
        return server.json(CHAT, {"messages": [user([*map(image, files)])]}, status=400)["error"]["message"]

    assert "257 images, but the limit is 256" in refusal([CUT] * 257)
    assert "1000 megapixels in all" in refusal(claiming("PNG", 8000 - less) for less in range(16))


def test_a_miss_names_the_image_that_changed(server):
    def ask(first, salt):
        messages = [user([*first, text("@look" + " word" * 20)]), ANSWER, user("@look"), ANSWER, user("@look")]
        return server.chat(messages, cache_salt=salt, **SILENT)

    for later, reason in ([image(SECOND)], "changed"), ([], "were removed"):
        before = ask([image(FIRST)], reason)
        assert cached(ask([image(FIRST)], reason)) >= before["usage"]["prompt_tokens"] - 1
        miss = ask(later, reason)["usage"]["prompt_tokens_details"]["cache_miss"]
        assert miss["reason"] == f"the images of message 1 (the user's) {reason}" and miss["tokens"] > 100


def test_a_reply_in_the_models_own_tokens_moves_the_images_after_it(server):
    messages = [user([image(FIRST), text("@look")])]
    first = server.chat(messages, cache_salt="respelt")
    messages += [ANSWER, user([image(SECOND), text("@look")])]
    second = server.chat(messages, cache_salt="respelt")
    assert second["choices"][0]["message"]["content"] == "Seen it."
    assert cached(second) >= first["usage"]["total_tokens"] - 1
    messages[-1] = user([image(FIRST), text("@look")])
    from_its_rows = 4 + len(["<fake>", ")", "@look", "<|im_end|>", "\n", "<|im_start|>", *"assistant\n"])
    assert cached(server.chat(messages, cache_salt="respelt")) == second["usage"]["prompt_tokens"] - from_its_rows


def test_run_shows_files_before_the_prompt(ridge, model, tmp_path):
    photo, flags = tmp_path / "a photo.jpg", ["--device", "cpu", "-t", 1, "--json"]
    Image.new("RGB", (30, 20)).save(photo)
    tokens = len(render(model, CHAT, {"messages": [user([image(FIRST), image(FIRST), text("@look")])]})["tokens"])
    once = json.loads(ridge("run", model, "--image", photo, "--image", photo, "@look", *flags).stdout)
    assert (once["reply"], once["read_tokens"]) == ("Seen it.", tokens)

    typed = f"/image '{photo}'\n@look\n@look\n/clear\n@look\n"
    first, second, third = map(
        json.loads, ridge("run", model, "--chat", "--image", photo, *flags, stdin=typed).stdout.splitlines()
    )
    assert first["read_tokens"] == tokens and second["reused_tokens"] > tokens
    assert third["read_tokens"] + third["reused_tokens"] == tokens - 2 * 9

    photo.write_bytes(CUT)
    assert f"{photo}: the PNG file is cut short" in ridge.refusal("run", model, "--image", photo, "A", *flags)
    assert "check the path" in ridge.refusal("run", model, "--image", tmp_path / "none.png", "A", *flags)
    alone = tmp_path / "alone.gguf"
    alone.write_bytes(model.read_bytes())
    assert "reads only text" in ridge.refusal("run", alone, "--image", photo, "A", *flags)


def test_opencode_is_told_that_it_may_send_images(ridge, server):
    settings = json.loads(ridge("connect", "opencode", "--port", server.port).stdout)
    assert settings["provider"]["ridge"]["models"]["ridge"]["modalities"]["input"] == ["text", "image"]


def test_images_become_notes_if_loading_leaves_the_tower_out(tmp_path):
    model = write_seeing_reciter(tmp_path, {})
    write_reciter(
        model, {"@look": "</think>Seen it."}, STRICT_XML.read_text()
    )  # its tokenizer lacks the tower's markers
    with Server(model, "-c", 1024, checks_prompts=False) as blind:
        reply = reply_to(blind, asking(FIRST)[CHAT]["messages"])
        assert reply == "[Ridge: the image was left out, because this model reads only text.]\n\nSeen it."
        noted = {"messages": [user("[image left out: this model reads only text]\n@look")]}
        count = "/v1/messages/count_tokens"
        assert blind.json(count, asking(FIRST)["/v1/messages"]) == blind.json(count, noted)


def test_the_next_turn_of_a_conversation_with_an_image_is_read_ahead(model):
    with Server(model, "-c", 1024, checks_prompts=False) as idle:
        messages = asking(FIRST)[CHAT]["messages"]
        first = idle.chat(messages)
        wait_for(lambda: idle.metric("read_ahead_tokens_total") > 0)
        assert cached(idle.chat([*messages, ANSWER, user("B")], **SILENT)) > first["usage"]["total_tokens"]
