#pragma once

// Chooses where along a prompt recurrent state is worth a snapshot.

#include <array>
#include <cstdint>
#include <set>

#include "engine/job.h"
#include "graph/backend.h"

namespace ridge {

inline constexpr uint32_t kLeastWorthAMark = kPageTokens;

// Where a later prompt is likely to leave this one, beyond `cached`. At `branch` it leaves a known one.
std::set<uint32_t> choose_marks(const Prompt& prompt, uint32_t cached, uint32_t branch);

// How many rows a sequence can read before its tokens end or a snapshot is due.
uint32_t rows_to_next_stop(const std::set<uint32_t>& marks, uint32_t length, uint32_t tokens);

// The end of the system's text, and the place to which the user's next message will send the history back.
std::array<uint32_t, 2> lasting_lengths(const Prompt& prompt);

}  // namespace ridge
