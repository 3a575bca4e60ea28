#include "text/go_template/pieces.h"

#include <algorithm>

#include "base/error.h"
#include "base/setting.h"

namespace ridge::go_template {
namespace {

constexpr std::string_view kSpace = " \t\r\n";
constexpr size_t kNone = std::string_view::npos;

bool is_space(char c) { return kSpace.find(c) != kNone; }

void skip_space(std::string_view& rest) { rest.remove_prefix(std::min(rest.find_first_not_of(kSpace), rest.size())); }

size_t string_length(std::string_view rest) {
  for (size_t i = 1; i < rest.size(); ++i) {
    if (rest[i] == rest[0]) return i + 1;
    if (rest[i] == '\\' && rest[0] == '"') ++i;
  }
  refuse("a string that does not end");
}

size_t word_length(std::string_view rest) {
  if (rest[0] == '"' || rest[0] == '`') return string_length(rest);
  if (rest.starts_with(":=")) return 2;
  if (std::string_view("(|,=").find(rest[0]) != kNone) return 1;
  return std::min(rest.find_first_of(" \t\r\n()|,=:}\"`", 1), rest.size());
}

// Takes what follows an action's opening, up to and with its closing.
std::vector<std::string_view> take_words(std::string_view& rest) {
  std::vector<std::string_view> words;
  for (skip_space(rest); !rest.starts_with("}}") && !rest.starts_with("-}}"); skip_space(rest)) {
    if (rest.starts_with("/*") && rest.find("*/") != kNone) {
      rest.remove_prefix(rest.find("*/") + 2);
      continue;
    }
    if (rest.empty()) refuse("an action that does not end");
    words.push_back(rest.substr(0, word_length(rest)));
    rest.remove_prefix(words.back().size());
  }
  const bool trims = rest[0] == '-';
  rest.remove_prefix(trims ? 3 : 2);
  if (trims) skip_space(rest);
  return words;
}

}  // namespace

std::vector<Piece> cut_into_pieces(std::string_view source) {
  std::vector<Piece> pieces;
  while (!source.empty()) {
    std::string_view text = source.substr(0, source.find("{{"));
    const bool has_action = text.size() < source.size();
    source.remove_prefix(text.size() + (has_action ? 2 : 0));
    if (source.size() > 1 && source[0] == '-' && is_space(source[1])) {
      source.remove_prefix(1);
      text = text.substr(0, text.find_last_not_of(kSpace) + 1);
    }
    if (!text.empty()) pieces.push_back({.text = text});
    if (!has_action) break;
    if (std::vector<std::string_view> words = take_words(source); !words.empty())
      pieces.push_back({{}, std::move(words)});
  }
  return pieces;
}

void refuse(std::string_view what) {
  throw InputError("Ridge cannot read the Go template, which has {}; give a Jinja template with {} FILE", what,
                   Setting::Template);
}

}  // namespace ridge::go_template
