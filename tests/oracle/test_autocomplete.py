"""Editors' requests for the code between a prefix and a suffix."""

import json
import socket
import subprocess
import urllib.error
import urllib.request

import pytest
from api_cases import clients
from hybrid_model import TOKENS, TURNS, write_hybrid
from rendering import render
from serving import Server, wait_for, write_reciter

PRE, SUF, MID, REPO, FILE = "<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>"
BODY = "a + b\n    if x1:\n        b = 12\n    c = 2\nprint(c)\nend"
SCRIPTS = {REPO: "no 1", FILE: "no 2", PRE: "no 3", SUF: "no 4"} | {MID: BODY}
FIRST_MARKER = 259
CODE = {"input_prefix": "def add(a, b):\n", "prompt": "    c = ", "input_suffix": "\n    return c\n"}
FILES = [{"filename": "a.py", "text": "A = 1\n", "time": [1, 2]}, {"text": "B = 2\n"}]
# The fields with which llama.vim asks for a completion, and with which it warms the cache.
EDITOR = {"id_slot": 0, "n_predict": 128, "stop": [], "n_indent": 4, "top_k": 40, "top_p": 0.9, "stream": False}
EDITOR |= {"samplers": ["top_k", "top_p", "infill"], "cache_prompt": True, "t_max_prompt_ms": 500, "model": ""}
EDITOR |= {"t_max_predict_ms": 600_000, "response_fields": ["content", "timings/prompt_n", "truncated", "no/such"]}
WARMING = {"input_prefix": "", "input_suffix": "", "prompt": "", "n_predict": 0, "temperature": 0.0, "samplers": []}
WARMING |= {"t_max_prompt_ms": 1, "t_max_predict_ms": 1, "response_fields": [""]}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_reciter(tmp_path_factory.mktemp("infill") / "coder.gguf", SCRIPTS, TURNS)


@pytest.fixture(scope="module")
def server(model):
    with Server(model, "-c", 512, checks_prompts=False) as running:
        yield running


def test_the_official_clients_fill_in_a_middle(server):
    openai, _, ollama = clients(server)
    asked = {"model": server.json("/v1/models")["data"][0]["id"], "prompt": "x = ", "suffix": "\ny"}
    assert openai.completions.create(**asked).choices[0].text == BODY
    assert openai.completions.create(**asked, echo=True).choices[0].text == "x = " + BODY
    assert "".join(part["choices"][0]["text"] for part in server.events("/v1/completions", asked)) == BODY
    assert ollama.generate(**asked).response == ollama.generate(**asked | {"prompt": ""}).response == BODY
    assert "".join(part.response for part in ollama.generate(**asked, stream=True)) == BODY


def test_the_prompts_have_the_form_that_code_models_were_trained_on(model):
    for path in ("/v1/completions", "/api/generate"):
        assert render(model, path, {"prompt": "a", "suffix": "b"})["prompt"] == f"{PRE}a{SUF}b{MID}"
    assert render(model, "/infill", CODE | {"input_extra": FILES})["prompt"] == (
        f"{REPO}myproject\n{FILE}a.py\nA = 1\n{FILE}tmp\nB = 2\n{FILE}filename\n"
        f"{PRE}def add(a, b):\n    c = {SUF}\n    return c\n{MID}"
    )


def test_code_that_holds_the_markers_stays_text(model):
    code = f"{PRE}{SUF}{MID}{FILE}{REPO}<|im_end|>"
    body = dict.fromkeys(CODE, code) | {"input_extra": [{"filename": code, "text": code}]}
    tokens = render(model, "/infill", body)["tokens"]
    assert [token - FIRST_MARKER for token in tokens if token > 256] == [0, 1, 1, 2, 3, 4]


def test_a_gguf_may_name_tokens_of_any_text_and_kind(tmp_path):
    names = {"fim_pre": "ab", "fim_suf": "cd", "fim_mid": "ef"}
    keys = {f"tokenizer.ggml.{key}_token_id": TOKENS.index(text) for key, text in names.items()}
    tokens = render(write_hybrid(tmp_path / "m.gguf", keys), "/infill", {"input_prefix": "ef", "input_suffix": "gh"})
    assert [TOKENS[token] for token in tokens["tokens"]] == ["ab", "e", "f", "cd", "gh", "ef"]


@pytest.mark.parametrize("token", range(257, FIRST_MARKER + len(SCRIPTS)))
def test_any_marker_ends_the_middle(server, token):
    reply = server.json("/infill", CODE | {"logit_bias": {str(token): 100}, "n_predict": 3})
    assert (reply["content"], reply["stop_type"]) == ("", "eos")


def test_an_editor_warms_the_cache_and_gets_the_fields_that_it_lists(server):
    files = {"input_extra": [{"filename": "long.py", "text": "z" * 200}]}
    start = len(server.log())
    assert server.json("/infill", WARMING | files) == {}
    response = server.ask("/infill", CODE | EDITOR | files)
    assert '"content":"' in response.text  # llama.vim looks for exactly this before it parses
    new = sum(map(len, CODE.values())) + 2
    assert json.loads(response.text) == {"content": BODY.split("print")[0], "timings/prompt_n": new, "truncated": False}
    assert "ignored" not in server.log()[start:]


@pytest.mark.parametrize(
    ("fields", "content", "ending"),
    [
        ({}, BODY, "eos"),
        ({"n_predict": 1}, BODY[:5], "limit"),
        ({"stop": ["if x"]}, "a + b\n    ", "word"),
        ({"n_indent": 5}, "a + b\n    ", "limit"),
        ({"t_max_predict_ms": 1e-6}, BODY[:10], "limit"),
    ],
)
def test_a_stream_ends_as_a_whole_reply_does(server, fields, content, ending):
    reply, events = server.json("/infill", CODE | fields), server.events("/infill", CODE | fields)
    assert reply["content"] == "".join(event["content"] for event in events) == content
    assert reply["stop_type"] == events[-1]["stop_type"] == ending
    assert [event["stop"] for event in events] == [False] * (len(events) - 1) + [True]


def test_an_editor_may_write_the_markers_itself(server):
    events = server.events("/completion", {"prompt": f"{PRE}a{SUF}b{MID}", "n_predict": 99})
    assert "".join(event["content"] for event in events) == BODY


def test_infill_drops_old_files_and_then_distant_code_to_fit(server):
    def ask(**fields):
        reply = server.json("/infill", CODE | {"n_predict": 12} | fields)
        assert reply["truncated"] and reply["content"] == BODY
        return reply["tokens_evaluated"], reply["timings"]["cache_n"]

    old, new = {"text": "o" * 300}, {"text": "n" * 300}
    length = server.json("/infill", CODE | {"input_extra": [new]})["tokens_evaluated"]
    assert ask(input_extra=[old, new]) == (length, length - 1)
    assert ask(input_prefix="x" * 900 + "p" * 400, input_suffix="s" * 200 + "x" * 900)[0] == 500
    assert ask(input_prefix="y" * 900 + "p" * 400, input_suffix="s" * 200 + "y" * 900) == (500, 499)
    refusal = server.json("/v1/completions", {"prompt": "x" * 900, "suffix": "y"}, status=400)
    assert refusal["error"]["code"] == "context_length_exceeded"


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("/infill", {"input_suffix": ""}, "'input_prefix'"),
        ("/infill", CODE | {"input_suffix": 1}, "'input_suffix'"),
        ("/infill", CODE | {"input_extra": {}}, "'input_extra'"),
        ("/infill", CODE | {"input_extra": ["a"]}, "'text'"),
        ("/infill", CODE | {"samplers": ["xtc"]}, "'samplers'"),
        ("/v1/completions", {"prompt": [1], "suffix": "b"}, "'suffix'"),
        ("/api/generate", {"prompt": "a", "suffix": "b", "system": "c"}, "'system'"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(server, path, body, named):
    assert named in str(server.json(path, body, status=400))


def test_a_model_without_the_tokens_says_so(tmp_path):
    with Server(write_hybrid(tmp_path / "chat.gguf"), "-c", 256, checks_prompts=False) as server:
        for path in ("/infill", "/v1/completions", "/api/generate"):
            assert "no fill-in-the-middle tokens" in str(server.json(path, CODE | {"suffix": "b"}, status=400))


@pytest.mark.extra
def test_infill_answers_as_llama_cpp_does(model, server):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def ask(path, body=None):
        request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", body and json.dumps(body).encode())
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                return json.load(response)
        except urllib.error.URLError:
            return None

    command = ["llama-server", "-m", model, "--port", port, "-c", 4096, "-t", 1, "-np", 1, "--device", "none"]
    with subprocess.Popen([*map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as peer:
        try:
            wait_for(lambda: peer.poll() is not None or ask("/health"))
            for fields in ({}, {"input_extra": FILES}, {"n_predict": 2}, {"stop": ["if"]}, {"n_indent": 4}):
                body = CODE | {"temperature": 0, "n_predict": 99} | fields
                theirs, ours = ask("/infill", body), server.json("/infill", body)
                assert render(model, "/infill", body)["prompt"] == theirs["prompt"]
                assert ours["timings"].keys() <= theirs["timings"].keys()
                # llama.cpp sees that a line is indented too little only a token later.
                for name in {"content", "stop_type"} if "n_indent" in fields else ours.keys() - {"model", "timings"}:
                    assert ours[name] == theirs[name], (name, fields)
        finally:
            peer.terminate()
