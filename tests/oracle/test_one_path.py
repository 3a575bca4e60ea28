"""`run`, `serve` and `render` share one path from a request to its reply."""

import json

import pytest
from api_cases import OPEN, SCRIPTS, said, turns
from hybrid_model import TOKENS, write_hybrid
from rendering import SentRequests, render
from serving import STRICT_XML, Server, user, write_reciter

CHAT = "/v1/chat/completions"
MESSAGES = ["ab cd", "Why?", "héllo <|im_end|>"]
KEEPS_THOUGHTS = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}<|im_end|>\n"
    "{% endfor %}<|im_start|>assistant\n{% if enable_thinking is not false %}<think>{% endif %}"
)


@pytest.fixture(scope="module")
def hybrid(tmp_path_factory):
    return write_hybrid(tmp_path_factory.mktemp("one_path") / "hybrid.gguf")


def served_turns(server, system, seed):
    """Each reply's prompt length and text, as a client gets them that sends the replies back."""
    messages, replies = [said("system", system)], []
    for number, text in enumerate(MESSAGES):
        messages.append(user(text))
        reply = server.chat(messages, seed=seed + number, max_tokens=24)
        messages.append(reply["choices"][0]["message"])
        words = (messages[-1].get("reasoning_content") or "") + (messages[-1]["content"] or "")
        replies.append((reply["usage"]["prompt_tokens"], words))
    return replies


def printed_turns(done):
    return [(t["reused_tokens"] + t["read_tokens"], t["reply"]) for t in map(json.loads, done.stdout.splitlines())]


@pytest.mark.parametrize("template", [None, KEEPS_THOUGHTS], ids=["drops thoughts", "keeps thoughts"])
@pytest.mark.parametrize("thinking", ["--think", "--no-think"])
def test_run_and_serve_give_the_same_sampled_conversation(ridge, tmp_path, hybrid, thinking, template):
    model = write_hybrid(tmp_path / "m.gguf", {"tokenizer.chat_template": template}) if template else hybrid
    flags = (thinking, "--system", "Be brief.", "-n", 24, "--seed", 7, "--json", "--device", "cpu", "-t", 1)
    with Server(model, thinking, "-c", 1024) as server:
        served = served_turns(server, "Be brief.", 7)
        assert served_turns(server, "Be brief.", 70) != served
    assert printed_turns(ridge("run", model, "--chat", *flags, stdin="\n".join(MESSAGES))) == served
    assert printed_turns(ridge("run", model, MESSAGES[0], *flags)) == served[:1]


def test_they_do_on_vulkan_too(ridge, hybrid):
    flags = ("-c", 1024, "--spec", "off", "--prefill", 16)
    with Server(hybrid, *flags, device="vulkan") as server:
        served = served_turns(server, "S", 3)
    chat = ("--chat", "--system", "S", "-n", 24, "--seed", 3, "--json", "--device", "vulkan")
    assert printed_turns(ridge("run", hybrid, *chat, *flags, stdin="\n".join(MESSAGES))) == served


def test_run_keeps_bytes_that_are_not_utf8(ridge, hybrid, tmp_path):
    def read(data):
        (tmp_path / "text").write_bytes(data)
        done = ridge("run", hybrid, "--file", tmp_path / "text", "-n", 0, "--json", "--device", "cpu")
        return json.loads(done.stdout)["read_tokens"], "not UTF-8" in done.stderr

    assert read(b"x\xe9y") == (read(b"xzy")[0], True)


def test_render_repairs_the_history_unless_it_is_raw(ridge, tmp_path):
    model = write_reciter(tmp_path / "model.gguf", SCRIPTS, STRICT_XML.read_text())
    request = json.dumps({"messages": [said("system", "S"), said("developer", "D"), user("A")]})
    expected = turns(("system", "S\n\nD"), ("user", "A")) + OPEN
    assert ridge("render", model, "-", stdin=request).stdout == expected
    assert ridge("render", "--template", STRICT_XML, "-", stdin=request).stdout == expected
    ridge.refusal("render", model, "-", "--raw", stdin=request)
    assert "/api/chat" in ridge.refusal("render", model, "-", "--route", "/v1/models", stdin=request)


def test_render_shows_the_bos_that_the_server_adds(tmp_path):
    keys = {"tokenizer.ggml.add_bos_token": True, "tokenizer.ggml.bos_token_id": TOKENS.index("<|im_start|>")}
    model = write_hybrid(tmp_path / "m.gguf", keys | {"tokenizer.chat_template": "{{ messages[0].content }}"})
    for path, body in (CHAT, {"messages": [user("x")]}), ("/v1/completions", {"prompt": "x"}):
        rendered = render(model, path, body)
        assert (rendered["prompt"], [TOKENS[t] for t in rendered["tokens"]]) == ("<|im_start|>x", ["<|im_start|>", "x"])


def test_the_check_of_every_sent_request_notices_another_prompt(hybrid, tmp_path):
    other = tmp_path / "other.jinja"
    other.write_text(KEEPS_THOUGHTS.replace("<think>{% endif %}", "<think]{% endif %}"))
    sent = SentRequests(hybrid, [])
    for path in CHAT, "/v1/messages", "/api/chat":
        sent.add(path, json.dumps({"messages": [user("x")]}).encode())
    with Server(hybrid, "-n", 1, checks_prompts=False) as server:
        assert sent.check(server) == 3
    with Server(hybrid, "-n", 1, "--template", other, checks_prompts=False) as server, pytest.raises(AssertionError):
        sent.check(server)


def test_render_refuses_a_request_file_that_is_not_utf8(ridge, hybrid, tmp_path):
    (tmp_path / "request").write_bytes(json.dumps({"messages": [user("café")]}, ensure_ascii=False).encode("cp1252"))
    assert "not UTF-8" in ridge.refusal("render", hybrid, tmp_path / "request")
