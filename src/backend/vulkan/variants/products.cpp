#include "backend/vulkan/variants/products.h"

#include <algorithm>

namespace ridge::vulkan {
namespace {

using gpu::Arithmetic;
using gpu::Extent;
using gpu::Features;
using gpu::ProjectVariant;

// A tile that is too large for the shared memory stages only so many words of each row at a time.
constexpr uint32_t kLeastStep = 4;

gpu::MatrixShape instruction_of(const Form& form, const Features& features) {
  if (form.units != Units::Matrix) return {.size = 16, .depth = 16};
  return form.arithmetic == Arithmetic::Float ? features.f16_matrix : features.int8_matrix;
}

bool has_units(const ProductRow& row, const Features& features) {
  switch (row.form.units) {
    case Units::Scalar:
      // Beside int8 matrix units the swizzled tiles cannot win, and would only prolong tuning.
      return !row.swizzled || features.int8_matrix.size != 16;
    case Units::Dot2:
      return features.f16_dot2;
    case Units::Matrix:
      return instruction_of(row.form, features) && (!row.swizzled || features.layouts.int8_by_line);
    case Units::Registers:
      return features.layouts.f16.has_value();
  }
  return false;
}

// False if the workgroup is too large, or too small to load its tile.
bool fit_tiles(const ProductRow& row, const Features& features, ProjectVariant& variant) {
  const gpu::MatrixShape instruction = instruction_of(row.form, features);
  const Extent parts{.tokens = row.tile.tokens / row.part.tokens, .rows = row.tile.rows / row.part.rows};
  Extent part = row.part;
  // A subgroup of few lanes has room for few sums.
  if (row.form.units == Units::Matrix && features.subgroup < 16)
    part = {.tokens = std::max(part.tokens / 4, instruction.size), .rows = 32};
  const bool by_subgroup = row.form.units == Units::Matrix || row.form.units == Units::Registers;
  variant.tile = {.tokens = part.tokens * parts.tokens, .rows = part.rows * parts.rows};
  variant.threads = parts.tokens * parts.rows * (by_subgroup ? features.subgroup : 1);
  variant.tiling = {.tile_tokens = variant.tile.tokens,
                    .tile_rows = variant.tile.rows,
                    .part_tokens = part.tokens,
                    .part_rows = part.rows,
                    .step = row.step,
                    .size = instruction.size,
                    .depth = instruction.depth,
                    .swizzled = row.swizzled};
  if (row.form.units == Units::Registers) return true;
  // The loader gives four threads to a row, and counts rows in eights.
  const bool loadable =
      variant.threads >= 32 && variant.threads / 4 <= std::min(variant.tile.tokens, variant.tile.rows);
  return loadable && variant.threads <= features.workgroup_threads;
}

}  // namespace

std::vector<ProjectVariant> fitting_products(std::span<const ProductRow> table, const Features& features,
                                             ShaderLibrary::Banks banks, const LargestPipeline& largest) {
  return for_each_subgroup_size(features, [&](const Features& sized) {
    std::vector<ProjectVariant> offered;
    for (const ProductRow& row : table) {
      if (!has_units(row, sized)) continue;
      const Form& form = row.form;
      ProjectVariant variant = gpu::variant_of(row);
      variant.subgroup = sized.subgroup;
      if (form.method == gpu::Method::Tiles && !fit_tiles(row, sized, variant)) continue;
      const auto fits = [&](const gpu::params::BankConstants& bank) {
        return kShaderLibrary.fits_shared_memory(sized, largest(variant, bank));
      };
      if (!std::ranges::all_of(banks, fits)) {
        if (row.step <= kLeastStep || row.keeps_step || form.units == Units::Registers) continue;
        variant.tiling.step = kLeastStep;
        if (!std::ranges::all_of(banks, fits)) continue;
      }
      offered.push_back(std::move(variant));
    }
    return offered;
  });
}

}  // namespace ridge::vulkan
