#pragma once

// Which of a model's layers attend within a sliding window.

#include <cstdint>
#include <vector>

#include "model/settings.h"
#include "model/shape.h"

namespace ridge {

// For each layer, the positions that it sees, or 0 for all. Unless the settings say otherwise, the last of every
// `usual_period` layers sees all.
std::vector<uint32_t> read_windows(const Settings& settings, const Shape& shape, uint32_t usual_period);

}  // namespace ridge
