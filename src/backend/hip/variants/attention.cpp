// The kernels and variants of attention and of sparse attention, and their defaults.

#include "backend/hip/variants/kernel_table.h"
#include "backend/hip/variants/library.h"

namespace ridge::hip {

std::vector<KernelEntry> attention_kernels() { return {}; }

std::vector<gpu::AttentionVariant> ModuleLibrary::attention_variants(const gpu::Features&, const Attention&) const {
  return {};
}

std::vector<gpu::Preference> ModuleLibrary::attention_defaults(const Attention&) const { return {}; }

std::vector<gpu::SparseVariant> ModuleLibrary::sparse_variants(const gpu::Features&) const { return {}; }

std::vector<gpu::Preference> ModuleLibrary::sparse_defaults() const { return {}; }

}  // namespace ridge::hip
