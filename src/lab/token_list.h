// Reads a list of token ids.

#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace ridge {

// Token ids separated by white space, commas or semicolons, perhaps in quotes or the brackets of a printed list.
// Throws InputError, which names `source` and the line, for anything else and for an id outside the vocabulary.
std::vector<uint32_t> parse_token_list(std::string_view list, std::string_view source, uint32_t vocabulary_size);

}  // namespace ridge
