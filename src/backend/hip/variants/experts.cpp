// The kernels and variants of a mixture of experts, and their defaults.

#include "backend/hip/variants/kernel_table.h"
#include "backend/hip/variants/library.h"

namespace ridge::hip {

std::vector<KernelEntry> experts_kernels() { return {}; }

std::vector<gpu::ProjectVariant> ModuleLibrary::expert_variants(const gpu::Features&, Banks) const { return {}; }

std::vector<gpu::Preference> ModuleLibrary::expert_defaults(const Mixture&) const { return {}; }

}  // namespace ridge::hip
