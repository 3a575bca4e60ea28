// The kernels and variants of the delta rule, and their defaults.

#include "backend/hip/variants/kernel_table.h"
#include "backend/hip/variants/library.h"

namespace ridge::hip {

std::vector<KernelEntry> delta_kernels() { return {}; }

std::vector<gpu::DeltaVariant> ModuleLibrary::delta_variants(const gpu::Features&) const { return {}; }

std::vector<gpu::Preference> ModuleLibrary::delta_defaults() const { return {}; }

}  // namespace ridge::hip
