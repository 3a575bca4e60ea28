#pragma once

// Finds how many rows of a prompt can be read in a given time.

#include <algorithm>
#include <cstdint>

namespace ridge {

class ChunkSize {
 public:
  ChunkSize(uint32_t most_rows, uint32_t first_rows, double seconds)
      : most_rows_(most_rows), rows_per_second_(first_rows / seconds), seconds_(seconds) {}

  void aim_at(double seconds) { seconds_ = seconds; }

  uint32_t rows() const {
    const double fitting = std::max<double>(rows_per_second_ * seconds_, kFewestRows);
    if (fitting >= most_rows_) return most_rows_;
    const auto rows = static_cast<uint32_t>(fitting);
    return rows > kMultiple ? rows - rows % kMultiple : rows;
  }

  // A small batch is mostly overhead and understates the speed, so only a step that was too slow lowers it.
  void note_step(uint32_t rows, double seconds) {
    rows_per_second_ = std::max(rows / seconds, seconds > seconds_ ? 0 : rows_per_second_);
  }

 private:
  static constexpr uint32_t kFewestRows = 16;
  static constexpr uint32_t kMultiple = 128;  // of the kernels' tiles

  uint32_t most_rows_;
  double rows_per_second_;
  double seconds_;
};

}  // namespace ridge
