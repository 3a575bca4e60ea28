#include "lab/token_list.h"

#include <algorithm>
#include <charconv>
#include <string>

#include "base/error.h"
#include "base/printable.h"
#include "base/setting.h"

namespace ridge {
namespace {

constexpr std::string_view kSeparators = " \t\r\n,;[]\"'";
constexpr size_t kLongestQuotation = 24;

}  // namespace

std::vector<uint32_t> parse_token_list(std::string_view list, std::string_view source, uint32_t vocabulary_size) {
  std::vector<uint32_t> tokens;
  for (size_t start = list.find_first_not_of(kSeparators); start != std::string::npos;) {
    const std::string_view word = list.substr(start, list.find_first_of(kSeparators, start) - start);
    const auto line = [&] { return std::count(list.begin(), list.begin() + start, '\n') + 1; };
    uint32_t token = UINT32_MAX;  // stays so if the number is too large
    if (std::from_chars(word.data(), word.data() + word.size(), token).ptr != word.data() + word.size()) {
      throw InputError("{}, line {}: '{}' is not a token id; give whole numbers, or use {} for text", source, line(),
                       printable(word, kLongestQuotation), Setting::TextFile);
    }
    if (token >= vocabulary_size) {
      throw InputError("{}, line {}: token {} is outside the vocabulary of {}; use ids from this model's tokenizer",
                       source, line(), printable(word, kLongestQuotation), vocabulary_size);
    }
    tokens.push_back(token);
    start = list.find_first_not_of(kSeparators, start + word.size());
  }
  return tokens;
}

}  // namespace ridge
