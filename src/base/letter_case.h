#pragma once

// Case conversion for the names of files, hosts and types. It changes only ASCII letters, whatever the locale.

#include <string>
#include <string_view>

namespace ridge {

inline std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
  return result;
}

inline std::string upper_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c;
  return result;
}

// `ending` is in lower case; the name may be in either.
inline bool has_ending(std::string_view name, std::string_view ending) { return lower_case(name).ends_with(ending); }

}  // namespace ridge
