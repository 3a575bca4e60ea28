// Regular expressions, through PCRE2.

#pragma once

#include <memory>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;

namespace ridge::unicode {

// A Unicode regular expression, compiled to machine code where PCRE2 can. Thread-safe.
class Regex {
 public:
  // Throws InputError if the pattern is malformed.
  explicit Regex(std::string_view pattern);

  // The matches that are not empty, from left to right. The text must be valid UTF-8.
  std::vector<std::string_view> find_all(std::string_view text) const;
  bool matches(char32_t character) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace ridge::unicode
