#pragma once

// The conversation of a request to the Messages API.

#include <vector>

#include "server/api/toolbox.h"

namespace ridge::server {

// Reads `system` and `messages`. Returns the `output_config` that a message among them gives, if any.
Json read_anthropic_input(const Json& body, Toolbox& toolbox, std::vector<ChatMessage>& messages);

}  // namespace ridge::server
