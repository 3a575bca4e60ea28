// The kernels and variants of a projection, and their defaults.

#include "backend/hip/variants/kernel_table.h"
#include "backend/hip/variants/library.h"

namespace ridge::hip {

std::vector<KernelEntry> project_kernels() { return {}; }

std::vector<gpu::ProjectVariant> ModuleLibrary::project_variants(const gpu::Features&, Banks) const { return {}; }

std::vector<gpu::Preference> ModuleLibrary::project_defaults(uint32_t) const { return {}; }

}  // namespace ridge::hip
