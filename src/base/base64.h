// Encodes and decodes base64.

#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ridge {

std::string to_base64(std::string_view bytes);

// Takes both alphabets, line breaks, and text without its padding. Nothing if it holds any other character.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace ridge
