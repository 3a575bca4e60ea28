#pragma once

// The back end that runs a whole plan on the CPU, vectorised and threaded.

#include <memory>

#include "graph/backend.h"

namespace ridge {

// Runs plans on the processor's widest vectors. 0 threads means one for each physical core that this process may use.
std::unique_ptr<Backend> make_cpu_backend(unsigned threads);

}  // namespace ridge
