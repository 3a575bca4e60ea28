#pragma once

// Marks that hold the place of an image or another attachment in a message's text, however that is moved or merged.

#include <string>
#include <string_view>
#include <vector>

#include "base/digest.h"

namespace ridge {

// Every mark starts with a secret of this process, so no client can write one. No prompt shows it.
std::string attachment_mark(Digest content);

// The first mark at or after `from`, or else the empty end of the text.
std::string_view find_mark(std::string_view text, size_t from = 0);

// Text and marks in turn, starting and ending with text. A mark stands on a line of its own, as any part of a message
// does, and those line breaks are left out.
std::vector<std::string_view> split_at_marks(std::string_view text);

}  // namespace ridge
