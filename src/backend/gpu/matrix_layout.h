#pragma once

// Which lane holds which element of a 16x16 f16 matrix. Vulkan leaves that to the driver, so a probe finds it out.

#include <array>
#include <cstdint>
#include <optional>

#include "backend/gpu/params/common.h"

namespace ridge::gpu {

// A line is a row of the left operand or a column of the right one. The lanes that hold parts of the same lines are
// partners.
struct MatrixLayout {
  static constexpr uint32_t kLanes = 32;
  static constexpr uint32_t kSize = 16;

  uint32_t partners = 0;
  bool partners_adjacent = false;  // or else neighbouring lanes have neighbouring lines
  bool partners_repeat = false;    // each holds its operands' whole lines
  bool sums_follow_right = false;  // a lane's lines of the sums are columns, and not rows
  uint32_t sum_run = 0;            // a partner holds so many neighbouring sums of a line

  // A hexadecimal digit for each pair of an operand's elements, or for each sum: 8 if it lies in the lane's second
  // line, plus its rank among those that the lane has of that line.
  uint32_t left_pairs = 0;
  uint32_t right_pairs = 0;
  uint32_t sums = 0;

  params::LayoutConstants constants() const;

  bool operator==(const MatrixLayout&) const = default;
};

// What the probes found, as far as the kernels handle it.
struct MatrixLayouts {
  std::optional<MatrixLayout> f16;
  bool int8_by_line = false;
};

// What each lane found in its elements, after loading a matrix that holds 16 * line + place; -1 past its last element.
// The lines of the sums are rows here.
struct ProbedMatrices {
  using Elements = std::array<std::array<int32_t, MatrixLayout::kSize>, MatrixLayout::kLanes>;

  Elements left;
  Elements right;
  Elements sums;
};

// Nothing unless a layout explains every element of every lane.
std::optional<MatrixLayout> recognise_layout(const ProbedMatrices& probed);

// Whether lanes i and i + 16 hold line i of both operands alike, either half each or both all of it.
bool has_a_line_in_each_lane(const ProbedMatrices& probed);

}  // namespace ridge::gpu
