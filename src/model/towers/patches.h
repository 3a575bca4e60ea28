#pragma once

// Makes the rows that a tower's plan starts from, as PatchInputs describes them.

#include <functional>
#include <span>

#include "model/towers/tower.h"

namespace ridge {

// Takes consecutive rows of one of the plan's inputs. They come a band at a time, because fresh memory for all of a
// screenshot's would take longer to touch than the rows take to compute.
using PatchSink = std::function<void(Slice input, uint32_t first_row, std::span<const float> values)>;

void write_pixels(const Tower& tower, const Picture& tile, const PatchSink& sink);

// The position embeddings and RoPE's turns, which follow from a tile's size alone.
void write_places(const Tower& tower, PictureSize tile, const PatchSink& sink);

}  // namespace ridge
