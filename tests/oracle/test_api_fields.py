"""No field of a request is dropped in silence. The official clients' types give the fields, so a new one fails here."""

import json

import ollama._types as ollama_types
import pytest
import sdk_types
from anthropic.types.beta import message_create_params
from api_cases import CLAUDE_TOOLS, FLAT_TOOLS, TOOLS, said
from hybrid_model import write_hybrid
from openai.types import completion_create_params
from openai.types.chat import completion_create_params as chat_create_params
from openai.types.responses import response_create_params
from serving import STRICT_XML, Server, user, wait_for

CHAT, COMPLETIONS, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages"
OLLAMA_CHAT, GENERATE = "/api/chat", "/api/generate"
REQUESTS = {
    CHAT: chat_create_params.CompletionCreateParamsBase,
    COMPLETIONS: completion_create_params.CompletionCreateParamsBase,
    RESPONSES: response_create_params.ResponseCreateParamsBase,
    MESSAGES: message_create_params.MessageCreateParamsBase,
}
DRAWN = {"seed": 1, "temperature": 1.5, "top_k": 0, "top_p": 1, "repeat_penalty": 1.5}
PLAIN = {
    CHAT: {"messages": [user("a")], "max_tokens": 40, "reasoning": {"enabled": False}, **DRAWN},
    COMPLETIONS: {"prompt": "a", "max_tokens": 40, **DRAWN},
    RESPONSES: {"input": "a", "max_output_tokens": 40, "reasoning": {"effort": "none"}, **DRAWN},
    MESSAGES: {"messages": [user("a")], "max_tokens": 40, **DRAWN},
    OLLAMA_CHAT: {"messages": [user("a")], "think": False, "stream": False, "options": {"num_predict": 40, **DRAWN}},
    GENERATE: {"prompt": "a", "think": False, "stream": False, "options": {"num_predict": 40, **DRAWN}},
}
FLAG = {"type": "boolean"}
LETTERS = list("abcdefghijklmnopqrstuvwxyz")

# With this value, the prompt or the reply differs. A pair gives the other fields that it needs.
HONOURED = {
    "messages": [user("b")],
    "input": "b",
    "instructions": "b",
    "system": "b",
    "seed": 2,
    "temperature": 0,
    "top_k": 1,
    "top_p": 0.01,
    "presence_penalty": -50,
    "frequency_penalty": -50,
    "repeat_penalty": 0.1,
    "repeat_last_n": (0, {"repeat_penalty": 0.1}),
    "logit_bias": {"40": 100},
    "stop": LETTERS,
    "stop_sequences": LETTERS,
    **dict.fromkeys(["max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict", "n_predict"], 1),
    "logprobs": True,
    "top_logprobs": 2,
    "include": ["message.output_text.logprobs"],
    "response_format": {"type": "json_schema", "json_schema": {"schema": FLAG}},
    "text": {"format": {"type": "json_schema", "schema": FLAG}},
    "output_config": {"format": {"type": "json_schema", "schema": FLAG}},
    "output_format": {"type": "json_schema", "schema": FLAG},
    **dict.fromkeys(["format", "json_schema", "guided_json"], FLAG),
    "verbosity": "low",
    "reasoning_effort": "low",
    "reasoning": {"effort": "low"},
    "thinking": {"type": "adaptive"},
    "think": True,
    "tools": TOOLS,
    "tool_choice": ({"type": "function", "name": "look"}, {"tools": TOOLS}),
    "functions": [TOOLS[1]["function"]],
    "function_call": ({"name": "look"}, {"functions": [TOOLS[1]["function"]]}),
    "options": {"num_predict": 1},
    "images": ["AAAA"],
    "raw": True,
    f"{COMPLETIONS} prompt": "bb",
    f"{COMPLETIONS} echo": True,
    f"{COMPLETIONS} logprobs": 1,
    f"{GENERATE} prompt": "bb",
}
REFUSED = {
    **dict.fromkeys(["n", "best_of", "mirostat", "width", "height", "steps"], 2),
    "suffix": "b",  # by a model that cannot fill in a middle
    **dict.fromkeys(["template", "previous_response_id", "conversation", "container"], "b"),
    **dict.fromkeys(["typical_p", "tfs_z"], 0.5),
    "penalize_newline": False,
    "context": [1],
    "audio": {"voice": "alloy", "format": "wav"},
    "modalities": ["text", "audio"],
    "web_search_options": {},
    "moderation": {"model": "b"},
    "background": True,
    "mcp_servers": [{"name": "b", "type": "url"}],
    "compaction": {"type": "summarize"},
    "thread": {"type": "create"},
    "resumption": {"type": "enabled"},
    f"{RESPONSES} prompt": {"id": "b"},
    f"{RESPONSES} context_management": [{"type": "compaction"}],
    f"{MESSAGES} context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]},
}
HARMLESS = {
    *("model", "user", "metadata", "store", "service_tier", "safety_identifier", "prediction", "cache_control"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "truncation", "max_tool_calls", "image"),
    *("access_programs", "background_options", "storage_routing", "billing_policy", "diagnostics", "fallbacks"),
    *("fallback_credit_token", "inference_geo", "server_timeout_minutes", "speed", "betas", "keep_alive"),
    *("numa", "num_ctx", "num_batch", "num_gpu", "main_gpu", "low_vram", "f16_kv", "logits_all", "vocab_only"),
    *("use_mmap", "use_mlock", "embedding_only", "num_thread", "num_keep", "mirostat_tau", "mirostat_eta"),
}
SENT_AS_HEADERS = {"user_profile_id", "workspace_id"}
TESTED_WITH_REPLIES = {"stream", "stream_options", "parallel_tool_calls"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    keys = {"tokenizer.chat_template": STRICT_XML.read_text()}
    with Server(write_hybrid(tmp_path_factory.mktemp("fields") / "hybrid.gguf", keys)) as running:
        yield running


def prompt_length(reply):
    usage = reply.get("usage", reply)
    return sum(
        usage.get(name, 0) for name in ("prompt_tokens", "input_tokens", "cache_read_input_tokens", "prompt_eval_count")
    )


def outcome(server, path, fields, in_options=False):
    """The prompt's length and the reply, without its random ids."""
    body = PLAIN[path] | ({"options": PLAIN[path]["options"] | fields} if in_options else fields)
    text = json.dumps(server.json(path, body))
    reply = json.loads(text, object_hook=lambda item: {k: v for k, v in item.items() if k not in ("id", "call_id")})
    return prompt_length(reply), [
        reply.get(name) for name in ("choices", "output", "content", "message", "response", "logprobs")
    ]


def check_field(server, path, name, in_options=False):
    key = f"{path} {name}" if f"{path} {name}" in HONOURED | REFUSED else name
    if key in HONOURED:
        value, others = HONOURED[key] if isinstance(HONOURED[key], tuple) else (HONOURED[key], {})
        assert outcome(server, path, others | {name: value}, in_options) != outcome(server, path, others, in_options), (
            name
        )
    elif key in REFUSED:
        fields = {"options": PLAIN[path]["options"] | {name: REFUSED[key]}} if in_options else {name: REFUSED[key]}
        assert f"'{name}'" in str(server.json(path, PLAIN[path] | fields, status=400))
    elif name not in SENT_AS_HEADERS | TESTED_WITH_REPLIES:
        assert name in HARMLESS, f"{path} must honour or refuse '{name}', unless it cannot change the answer"
        value = "10m" if name == "keep_alive" else "b"
        assert outcome(server, path, {name: value}, in_options) == outcome(server, path, {}, in_options)


@pytest.mark.parametrize("path", PLAIN)
def test_each_field_is_honoured_or_refused_or_harmless(server, path):
    start = len(server.log())
    models = {OLLAMA_CHAT: ollama_types.ChatRequest, GENERATE: ollama_types.GenerateRequest}
    for name in models[path].model_fields if path in models else sdk_types.members(REQUESTS[path]):
        check_field(server, path, name)
    for name in ollama_types.Options.model_fields if path in models else []:
        check_field(server, path, name, in_options=True)
    for name in ("n_predict", "json_schema", "guided_json"):
        check_field(server, path, name)
    assert "ignored fields" not in server.log()[start:]


OTHER_SERVERS = {
    "grammar": ('root ::= "a"', ""),
    "guided_choice": (["a"], []),
    "structured_outputs": ({"regex": "a"}, None),
    "samplers": (
        ["top_k"],
        ["penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"],
    ),
    "typical_p": (0.5, 1),
    "top_n_sigma": (1, -1),
    "xtc_probability": (0.5, 0),
    "dry_multiplier": (0.8, 0.0),
    "dynatemp_range": (0.5, 0),
    "mirostat": (2, 0),
    "adaptive_target": (0, -1),
    "n_cmpl": (2, 1),
    "n_indent": (4, 0),
    "t_max_predict_ms": (5, -1),
    "min_tokens": (5, 0),
    "stop_token_ids": ([1], []),
    "lora": ([{"id": 0, "scale": 1}], []),
    "chat_template": ("{{ messages }}", None),
    "reasoning_format": ("none", "auto"),
    "logit_bias": ([[1, False]], []),
}


@pytest.mark.parametrize("path", [CHAT, COMPLETIONS, RESPONSES, MESSAGES])
def test_settings_of_other_servers_pass_only_when_they_are_off(server, path):
    for name, (on, _) in OTHER_SERVERS.items():
        assert f"'{name}'" in str(server.json(path, PLAIN[path] | {name: on}, status=400))
    assert outcome(server, path, {name: off for name, (_, off) in OTHER_SERVERS.items()}) == outcome(server, path, {})


def test_an_unknown_field_is_logged(server):
    assert outcome(server, CHAT, {"sparkle": 1, "nothing": None}) == outcome(server, CHAT, {})
    wait_for(lambda: "ignored fields that this API does not have: sparkle\n" in server.log())


@pytest.mark.parametrize(
    ("path", "fields", "named"),
    [
        (CHAT, {"reasoning_effort": "hard"}, "'reasoning_effort'"),
        (CHAT, {"add_generation_prompt": False}, "'add_generation_prompt'"),
        (CHAT, {"tools": TOOLS, "functions": [{"name": "b"}]}, "'functions'"),
        (CHAT, {"json_schema": FLAG, "guided_json": {"type": "null"}}, "'guided_json'"),
        (RESPONSES, {"reasoning": {"mode": "pro"}}, "'mode'"),
        (RESPONSES, {"input": [{"id": "msg_1"}]}, "'item_reference'"),
        (RESPONSES, {"input": [{"type": "compaction", "encrypted_content": "b"}]}, "'compaction'"),
        (RESPONSES, {"tools": [*FLAT_TOOLS, {"type": "local_shell"}]}, "'local_shell'"),
        (RESPONSES, {"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}}, "'tool_choice'"),
        (MESSAGES, {"tools": [*CLAUDE_TOOLS, {"type": "bash_20250124", "name": "bash"}]}, "'bash_20250124'"),
        (MESSAGES, {"output_config": {"task_budget": {"total": 9}}}, "'task_budget'"),
        (MESSAGES, {"messages": [user([{"type": "document", "citations": {"enabled": True}}])]}, "'citations'"),
        (GENERATE, {"raw": True, "system": "b"}, "'system'"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(server, path, fields, named):
    assert named in str(server.json(path, PLAIN[path] | fields, status=400))


# Strings that tell the model nothing: ids, notes on where a quotation came from, and a provider's own records.
NOT_CONTENT = {
    *("id", "call_id", "tool_call_id", "tool_use_id", "caller", "signature", "citations", "annotations", "logprobs"),
    *("acknowledged_safety_checks", "function_call_output.namespace", "json_schema.name", "redacted_thinking.data"),
    *("fallback.from", "fallback.to", "toolset_name", "encrypted_content", "fingerprint", "stop_reason"),
    *("approval_request_id", "shell_call.environment"),
    # These have tests of their own, since they count only beside other members.
    *("tools", "definition", "tool_changes", "assistant.name"),
}


def placements(path, value):
    """Requests with the value as the newest history. A block may belong to either speaker."""
    if path == CHAT:
        return [{"messages": [user("a"), said("assistant", "b", name="c"), value]}]
    if path == RESPONSES:
        return [{"input": [user("a"), value]}]
    call = {"type": "tool_use", "id": "c", "name": "look", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "c"}
    return [{"messages": [user([value])]}, {"messages": [user("a"), said("assistant", [value, call]), user([result])]}]


@pytest.mark.parametrize("path", [CHAT, RESPONSES, MESSAGES])
def test_each_string_of_the_history_reaches_the_prompt_or_is_refused(server, path):
    def lengths(value):
        """None stands for a refusal or a notice, by which the user is told."""
        for fields in placements(path, value):
            response = server.ask(path, PLAIN[path] | fields | {"max_tokens": 0, "max_output_tokens": 0})
            assert response.status == 200 or "is not supported" in response.text or "'mcp_servers'" in response.text, (
                response.text
            )
            yield (
                prompt_length(json.loads(response.text))
                if response.status == 200 and "[Ridge: " not in response.text
                else None
            )

    history = sdk_types.members(REQUESTS[path])["input" if path == RESPONSES else "messages"][0]
    if path == MESSAGES:
        history = sdk_types.members(sdk_types.records(history)[0])["content"][0]
    dropped, count = [], 0
    for kind in sdk_types.records(history):
        short, long = (sdk_types.strings(kind, text, NOT_CONTENT) for text in ("b", "b" * 9))
        for (place, one), (_, other) in zip(short, long, strict=True):
            count += 1
            if all(a == b is not None for a, b in zip(lengths(one), lengths(other), strict=True)):
                dropped.append(" ".join(place))
    assert not dropped, "\n".join(dropped)
    assert count > 20


@pytest.mark.parametrize(
    ("fields", "thinks"),
    [
        ({"reasoning_effort": "on"}, True),
        ({"reasoning_effort": "off"}, False),
        ({"reasoning_effort": "disable"}, False),
        ({"reasoning_effort": "None"}, False),
        ({"reasoning": {"enabled": False}, "thinking": {"budget_tokens": 100}}, True),
        ({"reasoning": {"enabled": False}, "thinking": {"type": "auto"}}, False),
        ({"reasoning": {"enabled": True}, "thinking": {}, "reasoning_format": "parsed"}, True),
    ],
)
def test_other_providers_switches_for_thinking_are_understood(server, fields, thinks):
    def length(fields):
        return server.chat([user("a")], max_tokens=0, **fields)["usage"]["prompt_tokens"]

    assert length(fields) == length({"enable_thinking": thinks}) != length({"enable_thinking": not thinks})
