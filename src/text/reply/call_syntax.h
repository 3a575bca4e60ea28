#pragma once

// What the parser and the grammar must agree on.

#include <string_view>
#include <utility>

#include "text/reply/reply_rules.h"

namespace ridge {

inline constexpr std::string_view kWhiteSpace = " \t\r\n";

inline constexpr std::string_view kFunctionOpening = "<function=";
inline constexpr std::string_view kFunctionClosing = "</function>";
inline constexpr std::string_view kParameterOpening = "<parameter=";
inline constexpr std::string_view kParameterClosing = "</parameter>";

inline constexpr std::string_view kGemmaCallWord = "call:";

constexpr std::string_view opening_of(CallFormat format) {
  if (format == CallFormat::Llama) return kLlamaCallOpening;
  if (format == CallFormat::Gemma) return kGemmaCallOpening;
  return format == CallFormat::Mistral ? kMistralCallOpening : kCallOpening;
}

// kParameterClosing ends a value only before one of these, so that a value can hold XML.
inline constexpr std::string_view kTagsAfterValue[] = {kParameterOpening, kFunctionClosing, kCallClosing};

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
