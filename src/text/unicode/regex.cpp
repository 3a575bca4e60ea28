#include "text/unicode/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <new>
#include <string>

#include "base/error.h"
#include "base/utf8.h"

namespace ridge::unicode {
namespace {

std::string error_message(int error) {
  std::array<char, 160> message{};
  pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  return message.data();
}

// PCRE2's \s takes in U+180E, which Unicode, and the engines that tokenizers are trained with, leave out.
std::string with_unicode_spaces(std::string_view pattern) {
  std::string result;
  for (size_t i = 0; i < pattern.size();) {
    const std::string_view item = pattern.substr(i, pattern[i] == '\\' ? 2 : 1);
    result += item == "\\s" ? "\\p{White_Space}" : item == "\\S" ? "\\P{White_Space}" : item;
    i += item.size();
  }
  return result;
}

struct Scratch {
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data{pcre2_match_data_create(1, nullptr),
                                                                           pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context{pcre2_match_context_create(nullptr),
                                                                                    pcre2_match_context_free};
};

}  // namespace

Regex::Regex(std::string_view pattern) {
  const std::string source = with_unicode_spaces(pattern);
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error, &offset, nullptr),
      pcre2_code_free);
  if (!code_) {
    throw InputError("the tokenizer has a malformed pattern ({}); download the model again", error_message(error));
  }
  // Where executable memory is forbidden this fails, and matching falls back to the interpreter.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

std::vector<std::string_view> Regex::find_all(std::string_view text) const {
  thread_local const Scratch scratch;
  if (!scratch.data || !scratch.context) throw std::bad_alloc();
  // Enough to backtrack through the whole text several times, but not for a pattern that explodes.
  pcre2_set_match_limit(scratch.context.get(), std::min<uint64_t>(100'000 + 16 * text.size(), UINT32_MAX));

  std::vector<std::string_view> matches;
  for (size_t position = 0; position < text.size();) {
    const int status = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), position,
                                   PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, scratch.data.get(), scratch.context.get());
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0) {
      throw InputError("the tokenizer's pattern fails on this text ({}); use another model", error_message(status));
    }
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(scratch.data.get());
    matches.push_back(text.substr(bounds[0], bounds[1] - bounds[0]));
    position = bounds[1];
  }
  return matches;
}

bool Regex::matches(char32_t character) const {
  std::string text;
  append(text, character);
  return !find_all(text).empty();
}

}  // namespace ridge::unicode
