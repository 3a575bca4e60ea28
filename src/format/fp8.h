// Matrices in FP8: a byte in the E4M3 format for each weight, times a scale for the whole or for each block.

#pragma once

#include <optional>
#include <string_view>

#include "format/checkpoint.h"

namespace ridge {

// If the tensor is such a matrix, a view of it as F16 that copies no weight until its row is read. Throws InputError if
// its scales do not fit it.
std::optional<Matrix> fp8_as_f16(const Checkpoint& checkpoint, const Tensor& tensor);

// Whether the tensor is such a matrix's scales, or the scale that rounds its inputs to FP8, which Ridge does not do.
bool is_fp8_scale(const Checkpoint& checkpoint, std::string_view name);

}  // namespace ridge
