// The variants of the delta rule, and their defaults.

#include "backend/vulkan/variants/library.h"

namespace ridge::vulkan {
namespace {

constexpr uint32_t kLongestRecurrentSpan = 8;

struct Row {
  std::string_view name;
  uint32_t scan_columns = 0;
};

constexpr Row kTable[]{
    {.name = "recurrent"},
    {.name = "chunked_32", .scan_columns = 32},
    {.name = "chunked_16", .scan_columns = 16},
};

}  // namespace

std::vector<gpu::DeltaVariant> ShaderLibrary::delta_variants(const gpu::Features& features) const {
  return for_each_subgroup_size(features, [](const gpu::Features& sized) {
    std::vector<gpu::DeltaVariant> offered;
    for (const Row& row : kTable) {
      if (row.scan_columns > 0 && !sized.f16_matrix) continue;
      offered.emplace_back(gpu::DeltaVariant{.scan_columns = row.scan_columns}).info.name = row.name;
    }
    return offered;
  });
}

std::vector<gpu::Preference> ShaderLibrary::delta_defaults() const {
  return {{.most_rows = kLongestRecurrentSpan, .names = {"recurrent"}},
          {.most_rows = UINT32_MAX, .names = {"chunked_32", "recurrent"}}};
}

}  // namespace ridge::vulkan
