#pragma once

// What a model's settings add to each of its requests.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/request.h"

namespace ridge {

// A request's own system prompt, stop strings, limit and effort each replace the preset's.
struct Preset {
  std::string system;
  std::vector<ChatMessage> messages;  // come before the conversation
  std::vector<std::string> stop;
  uint32_t max_tokens = UINT32_MAX;
  std::optional<Effort> effort;
};

// Any request but a chat gets only the stop strings and the limit.
Request with_preset(Request request, const Preset& preset);

}  // namespace ridge
