// Binary search over whole numbers.

#pragma once

#include <cstdint>

namespace ridge {

// The largest of low..high that passes a test which only small values pass. `low` is not tried.
template <class Test>
uint32_t last_that(uint32_t low, uint32_t high, Test holds) {
  while (low < high) {
    const uint32_t middle = high - (high - low) / 2;
    if (holds(middle)) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

}  // namespace ridge
