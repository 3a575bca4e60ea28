#pragma once

// The tokens that open and end turns. Files often mislabel them, so they are also recognised by their text and use.

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/bpe/definition.h"

namespace ridge {

// Whether a token with this text is a marker in any vocabulary.
bool is_known_marker(std::string_view text);

// Makes a control token of each marker: the known ones, those that the definition names as BOS or as an end, and the
// tags that `chat_template` puts around plain messages. The template may be empty or faulty.
void make_markers_control_tokens(BpeDefinition& definition, std::string_view chat_template);

// The tokens that end a reply, sorted.
std::vector<uint32_t> find_stop_tokens(const BpeDefinition& definition);

}  // namespace ridge
