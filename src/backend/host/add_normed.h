#pragma once

// The add op, for every program that runs on the host.

#include "backend/host/host_program.h"

namespace ridge {

void add_normed(const AddNormed& op, const Step& step);

}  // namespace ridge
