#pragma once

// The variants that the HIP kernels offer. The other files of this folder have their tables and defaults.

#include "backend/gpu/kernels/library.h"

namespace ridge::hip {

inline constexpr uint32_t kWaveLanes = 32;

class ModuleLibrary final : public gpu::KernelLibrary {
 public:
  using Banks = std::span<const gpu::params::BankConstants>;

  std::vector<gpu::ProjectVariant> project_variants(const gpu::Features& features, Banks banks) const override;
  std::vector<gpu::ProjectVariant> expert_variants(const gpu::Features& features, Banks banks) const override;
  std::vector<gpu::AttentionVariant> attention_variants(const gpu::Features& features,
                                                        const Attention& op) const override;
  std::vector<gpu::DeltaVariant> delta_variants(const gpu::Features& features) const override;
  std::vector<gpu::SparseVariant> sparse_variants(const gpu::Features& features) const override;

  std::vector<gpu::Preference> project_defaults(uint32_t rows) const override;
  std::vector<gpu::Preference> expert_defaults(const Mixture& op) const override;
  std::vector<gpu::Preference> attention_defaults(const Attention& op) const override;
  std::vector<gpu::Preference> delta_defaults() const override;
  std::vector<gpu::Preference> sparse_defaults() const override;

  // Every form that has been compiled fits.
  bool fits_shared_memory(const gpu::Features& features, const gpu::PipelineKey& pipeline) const override;
  bool has_fenced_form(const gpu::PipelineKey& /*pipeline*/) const override { return false; }
  const std::string& digest() const override;
};

inline const ModuleLibrary kModuleLibrary;

}  // namespace ridge::hip
