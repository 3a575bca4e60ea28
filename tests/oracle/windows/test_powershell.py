"""What `ridge connect` prints and what Tab completes, in PowerShell itself."""

import json
import os
import subprocess

import pytest
from interface import commands, flags
from other_stores import Home

NAME = """it's "my" $(model) `n $env:PATH; \\ {é} ‘a’ “b” 🙂/x:1"""


def powershell(ridge, script, **variables):
    """The value of the script's last line, where `ridge` is ridge.exe."""
    path = {"PATH": f"{ridge.path.parent}:{os.environ['PATH']}"}
    offline = {"POWERSHELL_TELEMETRY_OPTOUT": 1, "POWERSHELL_UPDATECHECK": "Off"}
    changed = os.environ | ridge.variables(variables) | path | offline
    file = ridge.scratch / "script.ps1"
    file.write_text(f"$ErrorActionPreference = 'Stop'\n{script} | ConvertTo-Json")
    env = {name: str(value) for name, value in changed.items() if value is not None}
    done = subprocess.run(["pwsh", "-NoProfile", "-File", file], env=env, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


@pytest.mark.parametrize("key", [None, "open$esame"])
def test_connect_sets_the_variables_to_any_name_and_the_key(ridge, reciter, key):
    variables = {"claude": "ANTHROPIC_DEFAULT_HAIKU_MODEL", "qwen": "OPENAI_MODEL", "aider": "AIDER_MODEL"}
    guard = ["--api-key", key] if key else []
    with ridge.serve(reciter, "-c", 4096, *guard) as server:
        script = "$seen = @{}\n"
        for client, variable in variables.items():
            script += f"function {client} {{ $seen.{client} = $env:{variable} }}\n"
            script += f"ridge connect {client} --port {server.port} --model $env:NAME | Invoke-Expression\n"
        script += "$seen + @{ url = $env:ANTHROPIC_BASE_URL; key = $env:OPENAI_API_KEY"
        script += "; context = $env:CLAUDE_CODE_MAX_CONTEXT_TOKENS }"
        seen = powershell(ridge, script, NAME=NAME, RIDGE_API_KEY=key)
    expected = {"claude": NAME, "qwen": NAME, "aider": f"openai/{NAME}", "url": server.url, "context": "4096"}
    assert seen == expected | {"key": key or "none"}


def test_tab_completes_commands_flags_models_and_files(ridge, tmp_path):
    home = Home(ridge, tmp_path)
    home.cache("owner/repo", "m-Q8_0.gguf", "it's $(my) file.gguf", content=b"")
    home.write("local.gguf", b"")
    expected = {
        "ridge ": commands(ridge),
        "ridge se": ["serve"],
        "ridge serve --": [flag for flag in flags(ridge, "serve") if flag.startswith("--")],
        "ridge run x --device ": ["auto", "cpu", "vulkan", "hip"],
        "ridge run OW": ["'owner/repo:it''s $(my) file.gguf'", "owner/repo:Q8_0"],
        "ridge run owner/repo:Q": ["owner/repo:Q8_0"],
        "ridge run loc": ["./local.gguf"],
    }
    script = f". '{ridge.program.with_suffix('.ps1')}'\nSet-Location '{tmp_path}'\n$found = @{{}}\n"
    for line in expected:
        script += f"$found['{line}'] = @((TabExpansion2 '{line}' {len(line)}).CompletionMatches.CompletionText)\n"
    assert powershell(ridge, script + "$found", HF_HOME=tmp_path / ".cache" / "huggingface") == expected
