"""How each family of models writes a round of tool calls: its tags, its scripts, and what its template adds."""

import json
from dataclasses import dataclass, field, replace

from api_cases import CALLS, EDIT, EXPECTED_CALLS, TEXT, THOUGHT
from serving import STRICT_XML
from speller import split, write_speller

SEEN, DONE = "Seen.", "All done."


@dataclass
class Family:
    template: str  # ours
    tags: list  # the first is the model's EOS
    scripts: dict
    result: str  # a tool's, as the template shows it
    question: str
    opening: str  # of a reply
    results: str = "{}"
    setting: str = ""
    thinks: bool = True
    calls: list = field(default_factory=lambda: EXPECTED_CALLS)

    def source(self, template=None):
        return self.setting + (template or STRICT_XML.with_stem(self.template)).read_text()

    def write(self, folder, source=None):
        return write_speller(folder / "model.gguf", self.scripts, source or self.source(), self.tags, self.tags[0])

    def length(self, text):
        return len(split(text, [*self.tags, *self.scripts]))


def on_channels(end, *messages):
    return "<|end|><|start|>assistant".join(f"<|channel|>{header}<|message|>{text}" for header, text in messages) + end


def to_recipients(*messages):
    return "<|eom|><|start|>assistant".join(f" to={name}<|message|>{text}" for name, text in messages) + "<|eot|>"


def atem_call(name, arguments):
    values = {key: value if isinstance(value, str) else json.dumps(value) for key, value in arguments.items()}
    members = "".join(f'<atem:parameter name="{key}">{value}</atem:parameter>\n' for key, value in values.items())
    return name, f'<atem:function_calls>\n<atem:invoke name="{name}">\n{members}</atem:invoke>\n</atem:function_calls>'


# Its spacing is not the templates'.
def compact(arguments):
    return json.dumps(arguments, separators=(",", ":"))


HARMONY = Family(
    "harmony",
    ["<|return|>", "<|call|>", "<|start|>", "<|end|>", "<|message|>", "<|channel|>", "<|constrain|>"],
    {
        "[calls]": on_channels(
            "<|call|>",
            ("analysis", THOUGHT),
            ("commentary", "On it."),
            ("commentary to=functions.edit <|constrain|>json", compact(EDIT)),
        ),
        "[result]": on_channels("<|return|>", ("analysis", SEEN), ("final", DONE)),
        "[think]": on_channels("<|return|>", ("analysis", THOUGHT), ("final", TEXT)),
        "[text]": TEXT + "<|return|>",
    },
    result='<|start|>functions.{0} to=assistant<|channel|>commentary<|message|>"{1}"<|end|>',
    question="<|start|>user<|message|>{}<|end|>",
    opening="<|start|>assistant",
    calls=EXPECTED_CALLS[:1],
)
RECIPIENTS = Family(
    "recipients",
    ["<|eot|>", "<|eom|>", "<|start|>", "<|message|>"],
    {
        "[calls]": to_recipients(("self", THOUGHT), ("user", "On it."), *(atem_call(*call) for call in EXPECTED_CALLS)),
        "[result]": to_recipients(("self", SEEN), ("user", DONE)),
        "[think]": to_recipients(("self", THOUGHT), ("user", TEXT)),
        "[text]": TEXT + "<|eot|>",
    },
    result='<|start|>tool {0}<|message|><tool_output name="{0}">\n{1}\n</tool_output><|eot|>',
    question="<|start|>user<|message|>{}<|eot|>",
    opening="<|start|>assistant",
)
NAMED = "On it." + "".join(f"[TOOL_CALLS]{name}[ARGS]{compact(arguments)}" for name, arguments in EXPECTED_CALLS)
PAIRED = ["INST", "THINK", "SYSTEM_PROMPT", "AVAILABLE_TOOLS", "TOOL_RESULTS"]
DEVSTRAL = Family(
    "named_calls",
    ["</s>", "[TOOL_CALLS]", "[ARGS]", "[CALL_ID]", *(f"[{slash}{name}]" for name in PAIRED for slash in ("", "/"))],
    {"[calls]": f"{NAMED}</s>", "[result]": f"{DONE}</s>", "[think]": f"{TEXT}</s>"},
    result="[TOOL_RESULTS]{1}[/TOOL_RESULTS]",
    question="[INST]{}[/INST]",
    opening="",
    thinks=False,
)
MINISTRAL = replace(
    DEVSTRAL,
    scripts={
        cue: f"[THINK]{SEEN if cue == '[result]' else THOUGHT}[/THINK]{script}"
        for cue, script in DEVSTRAL.scripts.items()
    },
    setting="{% set thinks = true %}",
    thinks=True,
)
MISTRAL_WITH_IDS = replace(
    DEVSTRAL, setting="{% set shows_ids = true %}", result="[TOOL_RESULTS]123456789{1}[/TOOL_RESULTS]"
)
CODER_NEXT = Family(
    "direct_xml",
    ["<|im_end|>", "<|im_start|>"],
    {"[calls]": f"On it.\n\n{CALLS}<|im_end|>", "[result]": f"{DONE}<|im_end|>", "[think]": f"{TEXT}<|im_end|>"},
    result="\n<tool_response>\n{1}\n</tool_response>",
    results="<|im_start|>user{}<|im_end|>\n",
    question="<|im_start|>user\n{}<|im_end|>\n",
    opening="<|im_start|>assistant\n",
    thinks=False,
)
CODER = replace(CODER_NEXT, setting="{% set pads_results = true %}", results="<|im_start|>user{}\n<|im_end|>\n")
