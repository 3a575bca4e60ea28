#include "runtime/preset.h"

#include <algorithm>

namespace ridge {

Request with_preset(Request request, const Preset& preset) {
  if (request.stop.empty()) request.stop = preset.stop;
  if (request.max_tokens == UINT32_MAX) request.max_tokens = preset.max_tokens;
  if (!request.is_chat()) return request;

  std::vector<ChatMessage>& messages = request.messages;
  const auto is_system = [](const ChatMessage& message) { return message.role == Role::System; };
  const bool has_system = !messages.empty() && is_system(messages[0]);
  messages.insert(std::ranges::find_if_not(messages, is_system), preset.messages.begin(), preset.messages.end());
  if (!has_system && !preset.system.empty()) messages.insert(messages.begin(), {Role::System, preset.system});
  return request;
}

}  // namespace ridge
