#pragma once

// How the tuner's checks measure a result's distance from the expected one.

#include <cstdint>
#include <span>
#include <vector>

#include "graph/backend.h"

namespace ridge {

// The length of a row's differences over the length of the expected row; infinite if a difference is not finite.
class RowError {
 public:
  void add(float actual, float expected) {
    differences_ += (double{actual} - expected) * (double{actual} - expected);
    squares_ += double{expected} * expected;
  }

  double expected_length() const;

  // An expected row that is shorter than `least_length` counts as that long.
  double value(double least_length = 0) const;

 private:
  double differences_ = 0;
  double squares_ = 0;
};

// The largest RowError among rows of that width. If `actual` has more rows, the expected ones repeat. An expected row
// counts as at least `least_share` of their median length.
double worst_row_error(std::span<const float> actual, std::span<const float> expected, uint32_t width,
                       double least_share = 0);

std::vector<float> read_rows(Program& program, Slice slice, uint32_t first_row, uint32_t rows);

}  // namespace ridge
