#pragma once

// The CPU's expert kernels, for a GPU that offloads experts.

#include <memory>

#include "graph/host_experts.h"

namespace ridge {

// 0 threads means one for each physical core that this process may use.
std::unique_ptr<HostExperts> make_cpu_experts(unsigned threads);

}  // namespace ridge
