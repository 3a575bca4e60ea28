#include "base/wddm.h"

namespace ridge {

std::optional<WddmGpu> find_wddm_gpu(uint64_t /*luid*/) { return {}; }

std::optional<WddmMachine> describe_wddm_machine() { return {}; }

}  // namespace ridge
