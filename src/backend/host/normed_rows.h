#pragma once

#include "backend/host/host_program.h"

namespace ridge {

// The two rows may be the same.
void normalise(const float* source, const Norm& norm, float* target);

void add_normed(const AddNormed& op, const Step& step);

}  // namespace ridge
