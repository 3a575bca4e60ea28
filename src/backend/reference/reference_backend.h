#pragma once

// The back end of plain loops that the others are tested against.

#include <memory>

#include "graph/backend.h"

namespace ridge {

// The definition of every op, in plain loops. Tests compare the other back ends with it. The ops of reference_ops.h sum
// in double; the others are those of backend/host, which the CPU runs too.
std::unique_ptr<Backend> make_reference_backend();

}  // namespace ridge
