"""`ridge render` against Jinja2, set up as transformers sets it up."""

import json
import shutil
from pathlib import Path

import pytest
from serving import published
from transformers import AutoTokenizer
from transformers.utils.chat_template_utils import _compile_jinja_template

OWN = Path(__file__).parent / "templates"
TEMPLATES = [*sorted(OWN.glob("*.jinja")), *published("*")]
SNIPPETS = {
    f"line{number}": line.replace("⏎", "\n")
    for number, line in enumerate((OWN / "snippets.txt").read_text(encoding="utf-8").split("\n"), 1)
    if line and not line.startswith("# ")
}

AWKWARD = '<a href="x">it\'s & \\ \t\r\n\b\x01\x7f é 中 😀\u2028'
SNIPPET_VARIABLES = {
    "messages": [],
    "s": "Hello, world",
    "u": "añb中😀z",
    "awkward": AWKWARD,
    "prose": "A well-known fox jumps over extraordinarily lazy dogs,  twice_daily. Ünïcode too!",
    "xs": [3, 1, 4, 1, 5],
    "d": {"b": [True, None], "a": 1},
    "wide": {f"k{i}": i for i in reversed(range(20))},
    "reals": [0.0, -0.0, 1.0, 0.1, 1e-4, 1e-5, 1e15, 1e16, 1.5e300, 5e-324, 123456.789],
    "huge": [2**64 - 1, -(10**30), 2**63 - 1],
    "people": [
        {"name": "Cy", "age": 30, "home": {"city": "Oslo"}},
        {"name": "al", "age": 25},
        {"name": "Bo", "age": 30, "home": {"city": "oslo"}},
    ],
    "tree": [{"name": "a", "children": [{"name": "b", "children": [{"name": "c"}]}]}, {"name": "d"}],
}


def tool(name, description, required, **properties):
    parameters = {"type": "object", "properties": properties, "required": required}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def call(identifier, name, **arguments):
    return {"id": identifier, "type": "function", "function": {"name": name, "arguments": arguments}}


def said(role, content, **more):
    return {"role": role, "content": content, **more}


TOOLS = [
    tool(
        "weather",
        'The "weather" <now> & in °C',
        ["city"],
        city={"type": "string", "description": "A city's name"},
        unit={"type": "string", "enum": ["C", "F"], "default": "C"},
        days={"type": "integer", "minimum": 1, "maximum": 2**64 - 1},
    ),
    tool(
        "edit",
        "Edits files.\nCarefully.",
        ["changes"],
        changes={
            "type": "array",
            "description": "In order",
            "items": {"type": "object", "properties": {"at": {"type": "number"}}, "required": ["at"]},
        },
        note={"type": ["string", "null"], "description": "Why"},
        force={"type": "boolean", "default": False},
    ),
]
WEATHER = call("call00001", "weather", city="Zürich", days=2)
EDIT = call("call00002", "edit", changes=[{"at": 1.5}], note=None, force=True)
CONVERSATIONS = {
    "question": [said("user", "Why is the sky blue?")],
    "chat": [said("system", " Be brief. "), said("user", AWKWARD), said("assistant", "Hm.\n"), said("user", "\nWhy?")],
    "thoughts": [
        said("user", "1+1?"),
        said("assistant", "<think>\nEasy.\n</think>\n\n2"),
        said("user", "2+2?"),
        said("assistant", "4", reasoning_content=" Also easy. ", thinking="Also easy."),
    ],
    "one call": [
        said("system", "Use tools."),
        said("user", "Weather?"),
        said("assistant", "", tool_calls=[WEATHER]),
        said("tool", '{"temperature": 21}', tool_call_id="call00001", name="weather"),
        said("assistant", "Warm."),
        said("user", "Thanks"),
    ],
    "two calls": [
        said("user", "Do both."),
        said("assistant", "On it.", reasoning_content="Two steps.", tool_calls=[EDIT, WEATHER]),
        said("tool", "done", tool_call_id="call00002"),
        said("tool", "rain", tool_call_id="call00001"),
    ],
    "late system": [said("user", "Hi"), said("system", "Be brief."), said("user", "Again")],
}
OPTIONS = [
    {},
    {"enable_thinking": False},
    {"tools": TOOLS, "enable_thinking": True},
    {"tools": TOOLS, "enable_thinking": False, "add_generation_prompt": False},
]


def jinja2_render(source, variables):
    defaults = {"tools": None, "documents": None, "add_generation_prompt": True, "bos_token": "", "eos_token": ""}
    return _compile_jinja_template(source).render(defaults | variables)


@pytest.fixture
def files(tmp_path):
    """Writes a template and a request, and gives the arguments that render them."""

    def write(source, request):
        template, body = tmp_path / "template.jinja", tmp_path / "request.json"
        template.write_bytes(source.encode())
        body.write_bytes((request if isinstance(request, str) else json.dumps(request)).encode())
        return "render", "--raw", "--template", template, body

    return write


@pytest.mark.parametrize("source", SNIPPETS.values(), ids=SNIPPETS)
def test_snippet(ridge, files, source):
    arguments = files(source.removeprefix("! "), SNIPPET_VARIABLES)
    if source.startswith("! "):
        with pytest.raises(Exception):  # noqa: B017 (Jinja2 lets Python's own errors through)
            jinja2_render(source.removeprefix("! "), SNIPPET_VARIABLES)
        assert "line 1 of" in ridge.refusal(*arguments) or "raise_exception" in source
    else:
        assert ridge(*arguments).stdout == jinja2_render(source, SNIPPET_VARIABLES)


@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.stem)
def test_template(ridge, files, path):
    source = path.read_text(encoding="utf-8")
    rendered = 0
    for name, messages in CONVERSATIONS.items():
        for options in OPTIONS:
            request = {"messages": messages, **options}
            try:
                expected = jinja2_render(source, request)
            except Exception:
                ridge.refusal(*files(source, request))
                continue
            assert ridge(*files(source, request)).stdout == expected, (name, list(options))
            rendered += 1
    assert rendered >= 3 * len(OPTIONS)


@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.stem)
def test_what_clients_send_renders_like_the_plain_form(ridge, files, path):
    source = path.read_text(encoding="utf-8")
    plain = [*CONVERSATIONS["one call"]]
    plain[1] = said("user", "Weather?\nHere.")
    function = WEATHER["function"] | {"arguments": json.dumps(WEATHER["function"]["arguments"])}
    messages = [
        plain[0],
        said("user", [{"type": "text", "text": "Weather?"}, {"type": "text", "text": "Here."}]),
        said("assistant", None, tool_calls=[WEATHER | {"function": function}]),
        plain[3],
        said("assistant", "Warm.", tool_calls=[], reasoning_content=None),
        plain[5],
    ]
    request = {"model": "any", "messages": messages, "tools": TOOLS, "chat_template_kwargs": {"enable_thinking": False}}
    expected = jinja2_render(source, {"messages": plain, "tools": TOOLS, "enable_thinking": False})
    assert ridge(*files(source, request)).stdout == expected


@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.stem)
def test_a_long_session_is_within_the_limits(ridge, files, path):
    source = path.read_text(encoding="utf-8")
    question, calling, result, answer = CONVERSATIONS["one call"][1:5]
    request = {"messages": [question, calling, result | {"content": AWKWARD * 50}, answer] * 100, "tools": TOOLS}
    is_same = ridge(*files(source, request)).stdout == jinja2_render(source, request)
    assert is_same  # pytest would take minutes to show the difference


def test_files_saved_on_windows(ridge, files):
    source, request = (OWN / "signatures.jinja").read_text(), {"messages": CONVERSATIONS["chat"], "tools": TOOLS}
    saved = ["\ufeff" + text.replace("\n", "\r\n") for text in (source, json.dumps(request, indent=2))]
    assert ridge(*files(*saved)).stdout == jinja2_render(source, request)


def test_the_real_model(ridge, tmp_path, smol_folder, smol_f16):
    messages, request = CONVERSATIONS["chat"][1:], tmp_path / "request.json"
    request.write_text(json.dumps({"messages": messages}))
    tokenizer = AutoTokenizer.from_pretrained(smol_folder)
    expected = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    for model in smol_folder, smol_f16:
        assert ridge("render", model, request).stdout == expected


@pytest.mark.parametrize("as_files", [True, False])
def test_a_folder_with_a_template_for_tools(ridge, tmp_path, smol_folder, as_files):
    for name in "config.json", "model.safetensors":
        (tmp_path / name).symlink_to(smol_folder / name)
    shutil.copy(smol_folder / "tokenizer.json", tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(smol_folder)
    tokenizer.chat_template = {"default": "{{ bos_token }}chat", "tool_use": "tools{{ eos_token }}"}
    tokenizer.save_pretrained(tmp_path, save_jinja_files=as_files)
    for tools, expected in (None, "<|im_start|>chat"), (TOOLS, "tools<|im_end|>"):
        request = json.dumps({"messages": CONVERSATIONS["question"], "tools": tools})
        assert ridge("render", tmp_path, "-", "--raw", stdin=request).stdout == expected
