#include "runtime/preset.h"

#include <algorithm>

namespace ridge {
namespace {

// Some APIs always have a system message, which is empty if the client has sent none.
bool is_clients_prompt(const ChatMessage& system) {
  return !system.text.empty() && !system.loads_tools && !system.is_hint;
}

}  // namespace

Request with_preset(Request request, const Preset& preset) {
  if (request.stop.empty()) request.stop = preset.stop;
  if (request.max_tokens == UINT32_MAX) request.max_tokens = preset.max_tokens;
  if (!request.is_chat()) return request;
  if (!request.effort && request.template_variables["reasoning_effort"].is_null()) request.effort = preset.effort;

  std::vector<ChatMessage>& messages = request.messages;
  const auto is_system = [](const ChatMessage& message) { return message.role == Role::System; };
  const auto first_turn = std::ranges::find_if_not(messages, is_system);
  const bool has_system = std::any_of(messages.begin(), first_turn, is_clients_prompt);
  messages.insert(first_turn, preset.messages.begin(), preset.messages.end());
  if (!has_system && !preset.system.empty()) messages.insert(messages.begin(), {Role::System, preset.system});
  return request;
}

}  // namespace ridge
