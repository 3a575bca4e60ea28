"""ridge.exe from the zip file: what it needs, what it computes, and its server."""

import os
import re
import subprocess

import numpy as np
import pytest
from api_cases import CLAUDE_TOOLS, EXPECTED_CALLS, TEXT, THINKING, clients
from gate import synthetic_gate
from saved_state import Conversation, write_hybrid
from serving import user, wait_for

SYSTEM_DLLS = (
    r"(api-ms-win-crt-.*|advapi32|bcrypt|crypt32|dxgi|kernel32|ntdll|ole32|shell32|user32|winhttp|winmm|ws2_32)\.dll"
)


def test_the_zip_has_the_manual_and_needs_only_system_dlls(ridge):
    files = {path.relative_to(ridge.program.parent).as_posix() for path in ridge.program.parent.rglob("*")}
    assert {"README.md", "LICENSE", "docs/windows.md", "ridge.ps1"} <= files
    assert not [name for name in files if name.lower().endswith(".dll")]
    headers = subprocess.check_output(["x86_64-w64-mingw32-objdump", "--private-headers", ridge.program], text=True)
    imported = re.findall(r"DLL Name: (\S+)", headers)
    assert imported and [name for name in imported if not re.fullmatch(SYSTEM_DLLS, name.lower())] == []


def test_smollm2_is_downloaded_and_answers(ridge):
    network = {name: value for name, value in os.environ.items() if re.fullmatch("HF_ENDPOINT|.*_PROXY", name.upper())}
    name, question = "HuggingFaceTB/SmolLM2-135M-Instruct", "What is the capital of France?"
    done = ridge("run", name, question, "--temp", 0, "-n", 12, "--device", "cpu", env=network)
    assert "Paris" in done.stdout and "downloaded model.safetensors" in done.stderr
    [weights] = ridge.profile.glob(".cache/huggingface/hub/models--HuggingFaceTB--*/snapshots/*/model.safetensors")
    ridge("rm", name)
    assert not weights.exists()


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    return synthetic_gate(tmp_path_factory.mktemp("gate"), loud=True)


@pytest.mark.parametrize(
    ("device", "batch", "precision"),
    [("cpu", batch, precision) for batch in (1, 7, 512) for precision in ("exact", "fast")]
    + [("vulkan", 512, "fast"), pytest.param("vulkan", 512, "exact", marks=pytest.mark.slow)],
)
def test_the_accuracy_gate(ridge, gate, device, batch, precision):
    found = gate.divergence(ridge, "--device", device, "--precision", precision, "--batch", batch)
    assert found <= gate.limits[precision]


def test_the_three_sdks(ridge, reciter):
    with ridge.serve(reciter, "-c", 2048) as server:
        openai, claude, ollama = clients(server)
        ask = {"model": "reciter", "messages": [user("[text]")]}
        assert openai.chat.completions.create(**ask).choices[0].message.content == TEXT
        chunks = openai.chat.completions.create(**ask, stream=True)
        assert "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices) == TEXT
        assert openai.responses.create(model="reciter", input="[text]").output_text == TEXT

        calls = {"model": "reciter", "max_tokens": 2000, "tools": CLAUDE_TOOLS, "thinking": THINKING}
        with claude.messages.stream(**calls, messages=[user("[calls]")]) as stream:
            assert [(call.name, call.input) for call in stream.get_final_message().content[2:]] == EXPECTED_CALLS

        assert "".join(part.message.content for part in ollama.chat(**ask, think=False, stream=True)) == TEXT
        assert "reciter" in [model.model for model in ollama.list().models]
        assert "cannot listen" in ridge.refusal("serve", reciter, "--port", server.port, "--device", "cpu")


def test_connections_in_quick_succession_are_kept_apart(ridge, reciter):
    with ridge.serve(reciter, "-c", 256) as server:
        assert {server.ask("/health").status for _ in range(300)} == {200}


def test_saved_state_outlasts_a_killed_server(ridge, tmp_path):
    talk, state = Conversation("hybrid", "f16", "cpu"), tmp_path / "моё состояние"
    flags = (write_hybrid(tmp_path / "hybrid.gguf"), "--precision", "exact", "--parallel", 1)
    with ridge.serve(*flags) as cold:
        reused, expected = talk.second_turn(cold)
    assert reused == 0

    with ridge.serve(*flags, "--state-dir", state) as server:
        talk.first_turn(server)
        wait_for(lambda: len(list(state.glob("*.ridge-state"))) >= 3)  # two pages, and the recurrent state
        server.process.kill()
        server.process.wait()
    with ridge.serve(*flags, "--state-dir", state, "--port", server.port) as restarted:
        reused, found = talk.second_turn(restarted)
    assert reused >= 64
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("command", [["bisect", "HEAD~2", "HEAD"], ["optimize", "--agent", "true"]], ids=lambda c: c[0])
def test_building_from_git_needs_linux(ridge, reciter, command):
    assert "needs Linux" in ridge.refusal(*command, "-m", reciter)
