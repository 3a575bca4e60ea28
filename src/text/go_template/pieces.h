// Cuts a template in Go's text/template language into its text and its actions.

#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ridge::go_template {

// Either text, or the words of one {{ action }}. A string keeps its quotes, and ")" any fields that follow it.
struct Piece {
  std::string_view text;
  std::vector<std::string_view> words;
};

// Comments, and the space that {{- and -}} trim, are left out. Throws InputError.
std::vector<Piece> cut_into_pieces(std::string_view source);

// Throws InputError, with `what` as the reason.
[[noreturn]] void refuse(std::string_view what);

}  // namespace ridge::go_template
