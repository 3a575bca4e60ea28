// Splits a template's source into tokens.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ridge::jinja {

struct Token {
  enum class Kind : uint8_t { Text, PrintOpen, BlockOpen, Close, Name, String, Integer, Real, Symbol, End };

  Kind kind;
  std::string text;  // for a string, with its escapes resolved
  int line;
};

// Drops comments and trims white space, as Jinja does with trim_blocks and lstrip_blocks. The last token is End.
std::vector<Token> tokenize(std::string_view source);

// Throws InputError.
[[noreturn]] void fail_to_parse(int line, std::string_view cause);

}  // namespace ridge::jinja
