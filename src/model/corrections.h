#pragma once

// Tells the files that earlier versions ran with other arithmetic, so that the state which they saved is not trusted.

#include <string_view>

#include "format/checkpoint.h"

namespace ridge {

// For a checkpoint that has loaded. Any later fix of a result that was wrong belongs here too.
bool has_corrected_arithmetic(const Checkpoint& checkpoint, std::string_view architecture);

}  // namespace ridge
