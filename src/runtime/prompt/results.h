#pragma once

// Ties each tool's result to its call. Many templates show no ids, so a result's place is all that the model has.

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/request.h"

namespace ridge {

// After each message with calls comes one result for each, in their order, unless that message is the last. The calls
// of a message get different ids. A result that fits no call becomes the user's text.
std::vector<ChatMessage> with_results_matched(std::vector<ChatMessage> messages);

// An id of nine letters and digits for the call that has this place in its conversation, counting from 1.
std::string numbered_call_id(uint32_t number);

}  // namespace ridge
