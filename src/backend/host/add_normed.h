#pragma once

#include "backend/host/host_program.h"

namespace ridge {

void add_normed(const AddNormed& op, const Step& step);

}  // namespace ridge
