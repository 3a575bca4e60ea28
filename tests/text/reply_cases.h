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

inline ReplyRules with_tools(CallFormat format, ThoughtStart thought = ThoughtStart::Never) {
  return {.call_format = format, .thought = thought, .tools = kTools};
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

// The events of a reply that arrives in these pieces, with neighbours of one kind joined.
inline ReplyEvents parse(const ReplyRules& rules, const std::vector<std::string_view>& pieces) {
  ReplyParser parser(rules);
  ReplyEvents joined;
  const auto add = [&](const ReplyEvents& events) {
    for (const ReplyEvent& event : events) {
      const bool continues = !joined.empty() && joined.back().kind == event.kind && joined.back().call == event.call;
      if (continues) joined.back().text += event.text;
      if (!continues) joined.push_back(event);
    }
  };
  for (const std::string_view piece : pieces) add(parser.push(piece));
  add(parser.finish());
  return joined;
}

}  // namespace ridge::test
