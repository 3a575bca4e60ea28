// Unicode normalisation.

#pragma once

#include <string>
#include <string_view>

namespace ridge::unicode {

// Normalisation Form C of valid UTF-8.
std::string to_nfc(std::string_view text);

// Normalisation Form D.
std::string to_nfd(std::string_view text);

}  // namespace ridge::unicode
