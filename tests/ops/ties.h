#pragma once

// A number that lies between two codes of a quantised cache may round either way, and both are right.

#include <span>

#include "ops/harness.h"

namespace ridge::test {

// Draws again each head of the batch's keys or values that holds such a number. Other sources are left alone.
void redraw_ties(const Attention& op, Slice source, const Batch& batch, std::span<float> numbers, Random& random);

}  // namespace ridge::test
