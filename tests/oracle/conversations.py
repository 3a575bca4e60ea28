"""A streamed conversation with tools through each official client, which sends back all that it was given."""

import json
from functools import lru_cache

from api_cases import CLAUDE_TOOLS, FLAT_TOOLS, THINKING, TOOLS, clients, said
from serving import user

clients_of = lru_cache(1)(clients)  # making them takes longer than a turn


class Conversation:
    """`reply` gives the thought, the text and the calls."""

    def __init__(self):
        self.history, self.calls = [], []

    def ask(self, server, text):
        self.history.append(user(text))
        return self.reply(*clients_of(server))

    def answer_calls(self, server, text):
        self.history += self.results(text)
        return self.reply(*clients_of(server))


class Chat(Conversation):
    def reply(self, gpt, *_):
        with gpt.chat.completions.stream(model="any", messages=self.history, tools=TOOLS) as stream:
            choice = stream.get_final_completion().choices[0]
        self.history.append(message := choice.message.to_dict())
        self.calls = choice.message.tool_calls or []
        assert choice.finish_reason == ("tool_calls" if self.calls else "stop")
        calls = [(call.function.name, json.loads(call.function.arguments)) for call in self.calls]
        return message.get("reasoning_content", ""), message["content"], calls

    def results(self, text):
        return [said("tool", text, tool_call_id=call.id) for call in self.calls]


class Responses(Conversation):
    def reply(self, gpt, *_):
        with gpt.responses.stream(model="any", input=self.history, tools=FLAT_TOOLS) as stream:
            self.history += [event.item.to_dict() for event in stream if event.type == "response.output_item.done"]
            response = stream.get_final_response()
        self.calls = [item for item in response.output if item.type == "function_call"]
        thought = "".join(item.content[0].text for item in response.output if item.type == "reasoning")
        return thought, response.output_text, [(call.name, json.loads(call.arguments)) for call in self.calls]

    def results(self, text):
        return [{"type": "function_call_output", "call_id": call.call_id, "output": text} for call in self.calls]


class Messages(Conversation):
    def reply(self, _, claude, __):
        request = {"model": "any", "max_tokens": 2000, "tools": CLAUDE_TOOLS, "thinking": THINKING}
        with claude.messages.stream(**request, messages=self.history) as stream:
            message = stream.get_final_message()
        self.history.append(said("assistant", message.content))
        self.calls = [block for block in message.content if block.type == "tool_use"]
        assert message.stop_reason == ("tool_use" if self.calls else "end_turn")
        words = ["".join(getattr(block, kind, "") for block in message.content) for kind in ("thinking", "text")]
        return *words, [(call.name, call.input) for call in self.calls]

    def results(self, text):
        return [user([{"type": "tool_result", "tool_use_id": call.id, "content": text} for call in self.calls])]


class Ollama(Conversation):
    def reply(self, _, __, llama):
        parts = [part.message for part in llama.chat("any", self.history, tools=TOOLS, stream=True)]
        thought, text = ("".join(part.get(kind) or "" for part in parts) for kind in ("thinking", "content"))
        self.calls = [call for part in parts for call in part.tool_calls or []]
        self.history.append(said("assistant", text, thinking=thought, tool_calls=self.calls))
        return thought, text, [(call.function.name, call.function.arguments) for call in self.calls]

    def results(self, text):
        return [said("tool", text, tool_name=call.function.name) for call in self.calls]
