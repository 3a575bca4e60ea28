#pragma once

// The conversation and the tools of a request to the Responses API.

#include <vector>

#include "server/api/toolbox.h"

namespace ridge::server {

// Reads `instructions`, `tools` and `input`. Returns the members of `reasoning` and `text` that items have updated.
Json read_responses_input(const Json& body, Toolbox& toolbox, std::vector<ChatMessage>& messages);

}  // namespace ridge::server
