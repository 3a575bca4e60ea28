#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/reply/reply_parser.h"

namespace ridge::test {

inline const std::vector<Tool> kTools = {
    {"edit",
     R"({"type": "object", "required": ["path"], "additionalProperties": false, "$defs": {"n": {"type": "integer"}},
        "properties": {
          "path": {"type": "string"}, "text": {"type": "string"}, "line": {"$ref": "#/$defs/n"},
          "force": {"type": "boolean"}, "tags": {"type": "array", "items": {"type": "string"}},
          "id": {"anyOf": [{"type": "string"}, {"type": "integer", "minimum": 10}]},
          "note": {"type": ["string", "null"]}, "mode": {"enum": ["1", "fast", 2]}}})"},
    {"edit_all", ""},
    {"now", R"({"type": "object", "additionalProperties": false})"},
};

inline constexpr CallFormat kFormats[] = {CallFormat::Hermes, CallFormat::Xml, CallFormat::Llama, CallFormat::Gemma,
                                          CallFormat::Mistral};

inline constexpr CallFormat kAddressedFormats[] = {CallFormat::Harmony, CallFormat::Atem};

inline std::string joined(std::initializer_list<std::string_view> parts) {
  std::string all;
  for (const std::string_view part : parts) all += part;
  return all;
}

inline ReplyRules with_tools(CallFormat format, ThoughtStart thought = ThoughtStart::Never) {
  return {.call_format = format, .thought = thought, .tools = kTools};
}

inline ReplyRules with_messages(CallFormat addressed, ThoughtStart thought = ThoughtStart::Optional) {
  ReplyRules rules = with_tools(addressed, thought);
  rules.messages = addressed == CallFormat::Harmony ? &kChannelMessages : &kRecipientMessages;
  rules.thought_tags = rules.messages->thought;
  return rules;
}

inline std::string parameter(const std::string& name, const std::string& value) {
  return "<parameter=" + name + ">\n" + value + "\n</parameter>\n";
}

inline std::string xml_call(const std::string& name, const std::string& parameters = "") {
  return "<tool_call>\n<function=" + name + ">\n" + parameters + "</function>\n</tool_call>";
}

inline std::string hermes_call(const std::string& name, const std::string& arguments) {
  return "<tool_call>\n{\"name\": \"" + name + "\", \"arguments\": " + arguments + "}\n</tool_call>";
}

// A backtick stands for the quoting token.
inline std::string gemma_call(const std::string& name, const std::string& arguments = "") {
  std::string call = "<|tool_call>call:" + name + "{";
  for (const char byte : arguments) call += byte == '`' ? std::string(kGemmaQuote) : std::string(1, byte);
  return call + "}<tool_call|>";
}

inline std::string call_without_arguments(CallFormat format, const std::string& name) {
  if (format == CallFormat::Llama) return R"({"name": ")" + name + R"(", "parameters": {}})";
  if (format == CallFormat::Mistral) return "[TOOL_CALLS]" + name + "[ARGS]{}";
  if (format == CallFormat::Gemma) return gemma_call(name);
  return format == CallFormat::Xml ? xml_call(name) : hermes_call(name, "{}");
}

// The events of a reply that arrives in these pieces, with neighbours of one kind joined.
inline ReplyEvents parse(const ReplyRules& rules, const std::vector<std::string_view>& pieces) {
  ReplyParser parser(rules);
  ReplyEvents all;
  const auto add = [&](const ReplyEvents& events) {
    for (const ReplyEvent& event : events) {
      const bool continues = !all.empty() && all.back().kind == event.kind && all.back().call == event.call;
      if (continues) all.back().text += event.text;
      if (!continues) all.push_back(event);
    }
  };
  for (const std::string_view piece : pieces) add(parser.push(piece));
  add(parser.finish());
  return all;
}

}  // namespace ridge::test
