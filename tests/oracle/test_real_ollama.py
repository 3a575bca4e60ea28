"""Stores, prompts and GGUF files as the real Ollama makes them."""

import json

import gemma_models
import pytest
import tiny_models
from comparing import REAL_LIMIT, exact_logits, mean_kl, transformers_logits
from other_stores import Home, contents
from real_ollama import OllamaServer
from serving import user, write_reciter

TEMPLATES = {
    "turn by turn": """{{ if .System }}<<{{ .System }}>>
{{ end }}{{- /* a comment }} */ -}}
{{ with .Prompt }}Q: {{ . }}{{ else }}nothing{{ end }} {# it's \\ #}
A: {{ .Response }}<end>
""",
    "without a response": "[{{ .System }}] {{ .Prompt -}}  :",
    "messages": """{{- $system := "" }}{{ $users := 0 }}
{{- range $i, $m := .Messages }}
{{- $last := eq (len (slice $.Messages $i)) 1 }}
{{- if eq .Role "system" }}{{ $system = printf "%s(%s)" $system $m.Content }}{{ continue }}
{{- else if eq .Role "user" "tool" }}{{ $i }}. {{ $system }}{{ $system = "" }}{{ .Content }}
{{ else }}{{ `>"` }}{{ .Content }}{{ if not $last }}\t{{ "<end>\\n" }}{{ end }}{{ end }}
{{- if and $last (ne .Role "assistant") (or (gt $i 2) false) }}
Again, {{ (index $.Messages 0).Role | print "" }}{{ end }}
{{- end }}{{ .System }}""",
    "tools": """{{ range .Tools }}{{ .Function.Name }}: {{ json .Function.Description }}
{{- range $name, $about := .Function.Parameters.Properties }} {{ $name }}={{ $about.Description }}{{ end }}
{{ else }}No tools.{{ end }}
{{- range .Messages }}{{ .Role }}: {{ .Content }}{{ range .ToolCalls }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
</tool_call>{{ end }}
{{ end }}assistant:""",
}
SYSTEM, ANSWER = {"role": "system", "content": "Be brief."}, {"role": "assistant", "content": "Blue."}
CHATS = [[user("Why?")], [SYSTEM, user("Why?"), ANSWER, user("And {{ .System }}?"), user("Well?")]]
PROPERTIES = {name: {"type": "string", "description": f"The {name}."} for name in ("path", "line")}
TOOL = {"name": "read", "description": 'Reads "it".', "parameters": {"type": "object", "properties": PROPERTIES}}
CALL = {"role": "assistant", "tool_calls": [{"function": {"name": "read", "arguments": {"line": "1", "path": "é"}}}]}
WITH_TOOLS = {
    "tools": [{"type": "function", "function": TOOL}],
    "messages": [user("Read."), CALL, {"role": "tool", "content": "Text."}],
}


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    with OllamaServer(tmp_path_factory.mktemp("ollama")) as running:
        yield running


@pytest.fixture
def home(ridge, real):
    return Home(ridge, real.home)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return write_reciter(tmp_path_factory.mktemp("weights") / "model.gguf", {"<sky>": "It is blue ### and more"}, "")


@pytest.mark.extra
def test_a_model_that_ollama_has_created(real, home, weights):
    lines = [f"FROM {weights}", 'TEMPLATE """{{ .System }}|{{ .Prompt }}|{{ .Response }}|"""', "SYSTEM Be a pirate."]
    lines += ["MESSAGE user Hi", "MESSAGE assistant Ahoy", "PARAMETER stop ###", "PARAMETER num_ctx 256"]
    real.create("pirate", "\n".join([*lines, "PARAMETER temperature 0.01", "PARAMETER top_p 0.7"]))
    real.create("someone/Parrot:v2", "FROM pirate\nPARAMETER top_k 2")
    before = contents(home.store)
    assert {"pirate:latest", "someone/Parrot:v2"} <= set(home.listed())
    for name in ("pirate", "someone/parrot:v2"):
        assert home.prompt(name, CHATS[0]) == real.prompt({"model": name, "messages": CHATS[0]})
        assert home.reply(name, "<sky>")["reply"].strip() == "It is blue"
    described = home.described("someone/parrot:v2")
    assert (described["context"], described["sampling"]["top_p"], described["sampling"]["top_k"]) == (256, 0.7, 2)
    assert contents(home.store) == before


@pytest.mark.extra
@pytest.mark.parametrize("kind", TEMPLATES)
def test_a_go_template_gives_ollamas_prompt(real, home, weights, kind):
    real.create("templated", f'FROM {weights}\nPARAMETER num_ctx 256\nTEMPLATE """{TEMPLATES[kind]}"""')
    for request in [{"messages": messages} for messages in CHATS] + ([WITH_TOOLS] if kind == "tools" else []):
        assert home.prompt("templated", request) == real.prompt(request | {"model": "templated"})


def write_as_published(folder, kind):
    """With the members of config.json that the converter reads and transformers no longer writes."""
    if not kind.startswith("gemma"):
        model = tiny_models.write(folder, kind, dtype="float16")
        tiny_models.edit_json(folder / "config.json", rope_theta=1e4 if kind != "qwen3_5" else None)
        return model
    settings = gemma_models.GEMMA4 if kind == "gemma4" else gemma_models.GEMMA3 | {"rms_norm_eps": 1e-6}
    if kind == "gemma3":
        settings = settings | {"rope_parameters": gemma_models.ROPE3}
    model = gemma_models.write(folder, kind, **settings)
    if text := json.loads((folder / "config.json").read_text()).get("text_config"):
        heads = {name: text[name] for name in ("num_attention_heads", "num_key_value_heads")}
        tiny_models.edit_json(folder / "config.json", text_config=text | {"global_head_dim": 64}, **heads)
    return model


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["llama", "qwen2", "qwen3_5", "gemma3_text", "gemma3", "gemma4"])
def test_a_model_that_ollama_has_converted(ridge, real, tmp_path, home, kind):
    model = write_as_published(tmp_path, kind)
    real.create("converted", f"FROM {tmp_path}")
    path, tokens = home.described("converted")["path"], list(range(40, 100))
    assert mean_kl(transformers_logits(model, tokens), exact_logits(ridge, path, tokens)) <= REAL_LIMIT  # stored as f16
    assert home.reply("converted", "The ridge", "--raw", "-n", 2)["tokens"]
