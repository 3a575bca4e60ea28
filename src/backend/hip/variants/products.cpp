#include "backend/hip/variants/products.h"

#include "backend/gpu/kernels/common/shader_type.h"
#include "base/error.h"

namespace ridge::hip {
namespace {

constexpr uint32_t kStepWords = 4;

bool has_nibble_codes(const gpu::params::BankConstants& bank) {
  return std::ranges::all_of(std::array{bank.type_0, bank.type_1, bank.type_2, bank.type_3}, [](uint32_t type) {
    return type == gpu::params::kNoType || type == gpu::shader_type(WeightType::MQ4) ||
           type == gpu::shader_type(WeightType::MQ4_V2);
  });
}

}  // namespace

std::vector<gpu::ProjectVariant> offered_products(std::span<const ProductRow> table, const gpu::Features& features,
                                                  ModuleLibrary::Banks banks) {
  std::vector<gpu::ProjectVariant> offered;
  for (const ProductRow& row : table) {
    gpu::ProjectVariant variant = gpu::variant_of(row);
    variant.subgroup = kWaveLanes;
    if (variant.in_nibbles() && !std::ranges::all_of(banks, has_nibble_codes)) continue;
    if (variant.method == gpu::Method::Tiles) {
      if ((row.form.units == Units::Matrix) != static_cast<bool>(features.f16_matrix)) continue;
      variant.threads = row.tile.tokens / row.part.tokens * (row.tile.rows / row.part.rows) * kWaveLanes;
      variant.tiling = {.tile_tokens = row.tile.tokens, .tile_rows = row.tile.rows, .step = kStepWords};
    }
    offered.push_back(std::move(variant));
  }
  return offered;
}

std::string tile_form(const gpu::params::TileConstants& tile) {
  return format_text("{}x{}", tile.tile_tokens, tile.tile_rows);
}

}  // namespace ridge::hip
