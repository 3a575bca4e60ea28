#pragma once

// The shared memory in which flash attention meets a run of keys and values, as f16 in words of 16 bytes.

#include "backend/hip/kernels/attention/layout.h"

namespace ridge::hip {

inline constexpr uint kRunWords = kRunTokens / 8;

// Neighbouring tokens' keys lie in different banks, and so do neighbouring numbers' values. The gap does the same for
// the values that neighbouring threads write.
template <uint kPadded, uint kValueGap>
class RunStage {
 public:
  // There is no room for both.
  static constexpr bool kTakesTurns = kPadded > kLargestSlab;

  // A word has eight numbers.
  DEVICE Uint4& key(uint token, uint word) { return words_[token * kKeyPitch + word]; }

  // A word has eight tokens.
  DEVICE Uint4& value(uint number, uint word) { return words_[kFirstValue + word * (kPadded + kValueGap) + number]; }

 private:
  static constexpr uint kKeyPitch = kPadded / 8 + 1;
  static constexpr uint kKeyWords = kRunTokens * kKeyPitch;
  static constexpr uint kFirstValue = kTakesTurns ? 0 : kKeyWords;

  Uint4 words_[kTakesTurns ? kKeyWords : kKeyWords + kRunWords * (kPadded + kValueGap)];
};

// Calls use(i, load(i)) for each i, with the loads so many turns ahead. Left alone, the compiler either waits for each
// load, or fills all registers with them.
template <uint kCount, uint kAhead, class Load, class Use>
DEVICE void load_ahead(Load load, Use use) {
  decltype(load(0)) loaded[kCount];
  UNROLL(i, kCount + kAhead) {
    if (i < kCount) loaded[i] = load(i);
    keep_order();
    if (i >= kAhead) use(i - kAhead, loaded[i - kAhead]);
    keep_order();
  }
}

// Which of a run's words of values a thread stages.
DEVICE uint own_value_word() { return thread_index() % kRunWords; }

// Places that no token has reached hold anything, and even a weight of zero would not cancel a NaN. This masks them out
// of that word.
DEVICE Uint4 written_halves(uint written) {
  const int own = int(written - own_value_word() * 8);
  Uint4 mask;
  UNROLL(i, 4) mask[i] = own > int(2 * i + 1) ? 0xFFFFFFFF : own > int(2 * i) ? 0xFFFF : 0;
  return mask;
}

}  // namespace ridge::hip
