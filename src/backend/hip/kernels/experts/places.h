#pragma once

// Finds an expert's weights.

#include "backend/gpu/params/experts.h"
#include "backend/hip/kernels/common/prelude.h"

namespace ridge::hip {

DEVICE uint place_of(const params::Slots& slots, params::In places, uint expert) {
  if (!slots.whole) return array_of<uint>(places)[expert];
  return expert < slots.routed ? slots.first_routed_word + expert * slots.routed_words
                               : (expert - slots.routed) * slots.shared_words;
}

// One expert as a bank. `both` has the routed experts' type as its first segment and, if theirs differs, the shared
// experts' as its second, each with its offset within an expert.
DEVICE params::Bank expert_bank(const params::Bank& both, uint place, bool is_shared) {
  return {.first_tile = {0, is_shared ? 0 : both.tiles, both.tiles, both.tiles},
          .first_word = {both.first_word[0] + place, both.first_word[1] + place},
          .tiles = both.tiles};
}

}  // namespace ridge::hip
