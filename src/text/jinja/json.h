// Parses JSON into template values.

#pragma once

#include <string_view>

#include "text/jinja/value.h"

namespace ridge::jinja {

enum class Author { User, Publisher };

inline constexpr int kDefaultJsonDepth = 128;

// Python's json.loads. Throws Failure if the text is malformed, nests too deeply or has too many values.
Value parse_json(std::string_view text, Author author, int max_depth = kDefaultJsonDepth);

}  // namespace ridge::jinja
