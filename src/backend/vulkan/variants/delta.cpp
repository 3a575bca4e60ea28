// The variants of the delta rule, and their defaults.

#include "backend/vulkan/variants/library.h"

namespace ridge::vulkan {
namespace {

struct Row {
  std::string_view name;
  bool chunked = false;
  uint32_t columns = 0;
  bool in_pairs = false;
};

constexpr Row kTable[]{
    {.name = "recurrent", .columns = 32},
    {.name = "recurrent_pairs", .columns = 32, .in_pairs = true},
    {.name = "chunked_32", .chunked = true, .columns = 32},
};

}  // namespace

std::vector<gpu::DeltaVariant> ShaderLibrary::delta_variants(const gpu::Features& features) const {
  return for_each_subgroup_size(features, [](const gpu::Features& sized) {
    std::vector<gpu::DeltaVariant> offered;
    for (const Row& row : kTable) {
      if (row.chunked && !sized.f16_matrix) continue;
      const gpu::DeltaVariant variant{.chunked = row.chunked, .columns = row.columns, .in_pairs = row.in_pairs};
      offered.emplace_back(variant).info.name = row.name;
    }
    return offered;
  });
}

std::vector<gpu::Preference> ShaderLibrary::delta_defaults() const {
  return {{.most_rows = 64, .names = {"recurrent"}}, {.most_rows = UINT32_MAX, .names = {"chunked_32", "recurrent"}}};
}

}  // namespace ridge::vulkan
