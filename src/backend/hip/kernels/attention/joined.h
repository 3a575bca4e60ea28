#pragma once

// Joins the results that flash attention has left for each split of the keys.

#include "backend/hip/kernels/attention/layout.h"

namespace ridge::hip {

// Four numbers of one row's results. Each split's lie `step` rows after the last one's.
struct Splits {
  Array<const Float4> partials;
  Array<const Float2> statistics;  // a peak and a sum of weights
  uint row_quads;
  uint quad;
  uint step;
};

struct Joined {
  Float4 sum = 0;
  float peak = kUnseen;
  float weight = 0;

  DEVICE void add(Float4 other_sum, Float2 other) {
    const float highest = max(peak, other.x);
    const float own_factor = exp2(peak - highest), other_factor = exp2(other.x - highest);
    sum = sum * own_factor + other_sum * other_factor;
    weight = weight * own_factor + other.y * other_factor;
    peak = highest;
  }

  DEVICE void add(const Splits& splits, uint row, uint count) {
    add_together<8>(splits, row, count);
    add_together<2>(splits, row, count);
    add_together<1>(splits, row, count);
  }

  DEVICE Float4 result() const { return sum * (1 / weight); }

 private:
  // The loads of so many splits wait together.
  template <uint kCount>
  DEVICE void add_together(const Splits& splits, uint& row, uint& left) {
#pragma nounroll
    for (; left >= kCount; left -= kCount, row += kCount * splits.step) {
      Float4 sums[kCount];
      Float2 statistics[kCount];
      UNROLL(i, kCount) {
        sums[i] = splits.partials.from((row + i * splits.step) * splits.row_quads)[splits.quad];
        statistics[i] = splits.statistics[row + i * splits.step];
      }
      UNROLL(i, kCount) add(sums[i], statistics[i]);
    }
  }
};

}  // namespace ridge::hip
