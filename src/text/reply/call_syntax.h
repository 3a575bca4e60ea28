#pragma once

// What the parser and the grammar must agree on.

#include <array>
#include <string_view>
#include <utility>

#include "text/reply/reply_rules.h"

namespace ridge {

inline constexpr std::string_view kWhiteSpace = " \t\r\n";

// The tags of a call whose values are bare text.
struct XmlTags {
  std::string_view opening;
  std::string_view closing;
  std::string_view function_opening;  // a name follows it
  std::string_view function_closing;
  std::string_view parameter_opening;  // likewise
  std::string_view parameter_closing;
  std::string_view after_name;
  std::string_view padding;  // on each side of a value, and no part of it

  // A parameter's closing ends its value only before one of these, so that a value can hold XML.
  constexpr std::array<std::string_view, 3> after_value() const {
    return {parameter_opening, function_closing, closing};
  }
};

inline constexpr XmlTags kXmlTags{.opening = kCallOpening,
                                  .closing = kCallClosing,
                                  .function_opening = "<function=",
                                  .function_closing = "</function>",
                                  .parameter_opening = "<parameter=",
                                  .parameter_closing = "</parameter>",
                                  .after_name = ">",
                                  .padding = "\n"};
inline constexpr XmlTags kAtemTags{.opening = "<atem:function_calls>",
                                   .closing = "</atem:function_calls>",
                                   .function_opening = "<atem:invoke name=\"",
                                   .function_closing = "</atem:invoke>",
                                   .parameter_opening = "<atem:parameter name=\"",
                                   .parameter_closing = "</atem:parameter>",
                                   .after_name = "\">"};

// Null for a format that is no XML.
constexpr const XmlTags* xml_tags_of(CallFormat format) {
  if (format == CallFormat::Atem) return &kAtemTags;
  return format == CallFormat::Xml ? &kXmlTags : nullptr;
}

inline constexpr std::string_view kGemmaCallWord = "call:";

// For a format that is not addressed.
constexpr std::string_view opening_of(CallFormat format) {
  if (format == CallFormat::Llama) return kLlamaCallOpening;
  if (format == CallFormat::Gemma) return kGemmaCallOpening;
  return format == CallFormat::Mistral ? kMistralCallOpening : kCallOpening;
}

inline constexpr std::pair<std::string_view, std::string_view> kPythonWords[] = {
    {"True", "true"}, {"False", "false"}, {"None", "null"}};

// JSON's spelling of one of those words. Any other text is left as it is.
constexpr std::string_view in_json_spelling(std::string_view text) {
  for (const auto& [python, json] : kPythonWords) {
    if (text == python) return json;
  }
  return text;
}

}  // namespace ridge
