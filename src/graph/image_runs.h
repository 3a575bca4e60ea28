#pragma once

// What images change about a token's position for RoPE, and about the keys that it sees.

#include <array>
#include <cstdint>
#include <span>

#include "graph/batch.h"
#include "graph/ops.h"

namespace ridge {

// By RopeAxis. In text the three are equal. The token in row r and column c of an image that starts at p has
// (p, p + r, p + c), and the text after it goes on from p + the longer side.
using RopePosition = std::array<uint32_t, 3>;

RopePosition rope_position(std::span<const ImageRun> images, uint32_t position);

// Calls `turn` with the index and the angle of each pair of the token at `position`.
template <class Turn>
void for_each_angle(const Rope& rope, std::span<const ImageRun> images, uint32_t position, const Turn& turn) {
  const bool has_axes = !rope.axes.empty();
  const RopePosition place = has_axes ? rope_position(images, position) : RopePosition{position};
  for (size_t m = 0; m < rope.frequencies.size(); ++m)
    turn(m, static_cast<float>(place[has_axes ? static_cast<size_t>(rope.axes[m]) : 0]) * rope.frequencies[m]);
}

// The run that holds the position, or null.
const ImageRun* image_at(std::span<const ImageRun> images, uint32_t position);

// After the image that holds the position, or else after the position itself.
uint32_t end_of_image(std::span<const ImageRun> images, uint32_t position);

// After the last key that the span's query at `position` sees.
uint32_t end_of_visible(const Attention& op, const Span& span, uint32_t position);

}  // namespace ridge
