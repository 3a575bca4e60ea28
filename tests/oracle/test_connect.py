"""The settings that `ridge connect` prints."""

import json
import socket
import subprocess

import pytest
import tomllib
from many_models import Shelf
from serving import STRICT_XML, Server, write_reciter


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_reciter(tmp_path_factory.mktemp("connect") / "reciter.gguf", {}, STRICT_XML.read_text())


@pytest.fixture(scope="module")
def server(model):
    with Server(model, "-c", 100_000) as running:
        yield running


@pytest.mark.parametrize("key", [[], ["--api-key", "k"]])
def test_settings_are_well_formed(ridge, server, key):
    def settings(client):
        return json.loads(ridge("connect", client, "--port", server.port, "--json", *key).stdout)["text"]

    codex = tomllib.loads(settings("codex"))
    assert codex["model_context_window"] == 100_000
    assert codex["model_providers"]["ridge"].get("env_key") == ("RIDGE_API_KEY" if key else None)
    assert json.loads(settings("opencode"))["provider"]["ridge"]["options"]["baseURL"] == server.url + "/v1"
    script = 'claude() { echo "$ANTHROPIC_BASE_URL $ANTHROPIC_AUTH_TOKEN"; }; RIDGE_API_KEY="a b"\n' + settings(
        "claude"
    )
    assert subprocess.check_output(["sh", "-c", script], text=True) == f"{server.url} {'a b' if key else 'none'}\n"


def test_connect_takes_the_key_from_the_environment(ridge, model, server):
    with Server(model, "--api-key", "sesame", "-c", 5000) as guarded:
        right = ridge("connect", "claude", "--port", guarded.port, env={"RIDGE_API_KEY": "sesame"})
        wrong = ridge("connect", "claude", "--port", guarded.port, env={"RIDGE_API_KEY": "barley"})
    assert "=5000" in right.stdout and "$RIDGE_API_KEY" in right.stdout and "sesame" not in right.stdout + right.stderr
    assert "wants the right key" in wrong.stderr
    unguarded = ridge("connect", "claude", "--port", server.port, env={"RIDGE_API_KEY": "sesame"})
    assert "TOKEN=none" in unguarded.stdout


def test_connect_without_a_server(ridge):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        done = ridge("connect", "codex", "--port", reserved.getsockname()[1])
    assert "cannot be reached" in done.stderr and "= 32768" in done.stdout
    assert "codex, opencode" in ridge.refusal("connect", "emacs", "-c", 9)
    assert "codex, opencode" in ridge.refusal("connect", "-c", 9)
    assert "address" in ridge.refusal("connect", "claude", "-c", 9, "--url", "http://127.0.0.1/'$(id)")


def test_a_server_with_several_models_is_asked_for_one(ridge, tmp_path):
    with Shelf(tmp_path).serve("--vram", "4M") as several:
        connect = ("connect", "codex", "--url", several.url)
        assert ridge.refusal(*connect).endswith("--model: early, late")
        assert "no model 'ridge'" in ridge.refusal(*connect, "--model", "ridge")
        assert several.url in ridge("connect", "open-webui", "--url", several.url).stdout and several.loaded() == {}

        named = ridge(*connect, "--model", "late").stdout
        settings = tomllib.loads(named)
        assert settings["model"] == "late" and ridge(*connect).stdout == named
        assert settings["model_context_window"] == several.loaded()["late"]["context_length"] < 32768


def test_any_name_of_a_model_stays_one_value(ridge, server):
    name = """it's "my" $(model) \\ {é}/x:1"""

    def settings(client):
        return ridge("connect", client, "--port", server.port, "--model", name).stdout

    assert tomllib.loads(settings("codex"))["model"] == name
    opencode = json.loads(settings("opencode"))
    assert opencode["model"] == f"ridge/{name}" and list(opencode["provider"]["ridge"]["models"]) == [name]
    shown = {"claude": "$ANTHROPIC_DEFAULT_HAIKU_MODEL", "qwen": "$OPENAI_MODEL", "aider": "${2#openai/}"}
    for client, value in shown.items():
        script = f'{client}() {{ printf %s "{value}"; }}\n{settings(client)}'
        assert subprocess.check_output(["sh", "-c", script], text=True) == name
    body = {"origin": server.url, "model": name, "context": 100_000, "shell": "powershell"}
    printed = ridge("connect", "claude", "--port", server.port, "--model", name, "--shell", "powershell").stdout
    assert server.json("/v1/connect", body)["clients"][0]["text"] == printed and printed.startswith("$env:")
    assert printed.isascii()  # PowerShell reads a pipe in the console's code page
    assert "powershell" in server.json("/v1/connect", body | {"shell": "cmd"}, 400)["error"]["message"]
    assert "alias" in ridge.refusal("connect", "claude", "--port", server.port, "--model", "a\nb")
    assert "'origin'" in server.json("/v1/connect", {"context": 9}, 400)["error"]["message"]
