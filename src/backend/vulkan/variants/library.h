#pragma once

// The variants that the shaders offer. The other files of this folder have their tables, fit tests and defaults.

#include "backend/gpu/kernels/library.h"

namespace ridge::vulkan {

class ShaderLibrary final : public gpu::KernelLibrary {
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

  bool fits_shared_memory(const gpu::Features& features, const gpu::PipelineKey& pipeline) const override;
  bool has_fenced_form(const gpu::PipelineKey& pipeline) const override;
  const std::string& digest() const override;
};

inline const ShaderLibrary kShaderLibrary;

// Collects list(features), and then the same for 64 lanes, where the device offers them, under names that end in _w64.
template <class List>
auto for_each_subgroup_size(const gpu::Features& features, List list) {
  auto all = list(features);
  for (gpu::Variant& variant : all) variant.subgroup = features.subgroup;
  if (features.wide_subgroup == 0) return all;
  gpu::Features wide = features;
  wide.subgroup = features.wide_subgroup;
  wide.layouts = {};
  for (auto& variant : list(wide)) {
    variant.info.name += "_w64";
    variant.subgroup = wide.subgroup;
    all.push_back(std::move(variant));
  }
  return all;
}

}  // namespace ridge::vulkan
