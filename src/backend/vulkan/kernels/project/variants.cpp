#include "backend/vulkan/kernels/project/variants.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace ridge::vulkan {
namespace {

using enum Method;
using enum Arithmetic;

// Fewer workgroups than this leave a large GPU partly idle.
constexpr uint32_t kEnoughWorkgroups = 128;
constexpr uint32_t kFewRows = kEnoughWorkgroups * 32;

ProjectVariant sliced(const char* name, Method method, Arithmetic arithmetic, uint32_t slices) {
  return {{{name, arithmetic == Float ? Precision::Exact : Precision::Fast, arithmetic == Rotated}},
          method,
          arithmetic,
          slices};
}

ProjectVariant tiled(const char* name, Method method, Arithmetic arithmetic, Extent tile, Extent part, uint32_t step,
                     uint32_t stages) {
  return {sliced(name, method, arithmetic, 0), method, arithmetic, 0, tile, part, step, stages};
}

std::vector<ProjectVariant> table() {
  return {
      sliced("vec_int8_16", Matvec, Blockwise, 16),
      sliced("vec_int8_8", Matvec, Blockwise, 8),
      sliced("vec_int8_4", Matvec, Blockwise, 4),
      sliced("vec_f32_16", Matvec, Float, 16),
      sliced("vec_f32_4", Matvec, Float, 4),
      sliced("wide_16", Wide, Blockwise, 16),
      sliced("wide_8", Wide, Blockwise, 8),
      sliced("strip_16", Strip, Float, 16),
      sliced("strip_8", Strip, Float, 8),
      sliced("strip_4", Strip, Float, 4),
      tiled("int8_256x128", Matrix, Rotated, {256, 128}, {64, 64}, 4, 1),
      tiled("int8_128x128", Matrix, Rotated, {128, 128}, {64, 64}, 4, 1),
      tiled("int8_128x128_deep", Matrix, Rotated, {128, 128}, {64, 64}, 8, 1),
      tiled("int8_64x64", Matrix, Rotated, {64, 64}, {32, 32}, 8, 2),
      tiled("int8_64x32", Matrix, Rotated, {64, 32}, {16, 32}, 8, 2),
      tiled("q8_128x128", Matrix, Blockwise, {128, 128}, {64, 32}, 4, 1),
      tiled("f16_128x128", Matrix, Float, {128, 128}, {64, 64}, 4, 1),
      tiled("f16_128x128_deep", Matrix, Float, {128, 128}, {64, 64}, 8, 1),
      tiled("f16_64x64", Matrix, Float, {64, 64}, {32, 32}, 8, 1),
      tiled("dot_128x128", Scalar, Rotated, {128, 128}, {8, 8}, 4, 1),
      tiled("dot_64x64", Scalar, Rotated, {64, 64}, {4, 4}, 8, 1),
      tiled("q8dot_64x64", Scalar, Blockwise, {64, 64}, {8, 4}, 4, 1),
      tiled("plain_64x64", Scalar, Float, {64, 64}, {8, 4}, 8, 1),
  };
}

// An expert sees few tokens, so its weights are never expanded.
std::vector<ProjectVariant> expert_table() {
  return {
      sliced("vec_int8", Matvec, Blockwise, 0),
      sliced("vec_f32", Matvec, Float, 0),
      tiled("f16_16x64", Matrix, Float, {16, 64}, {16, 32}, 8, 1),
      tiled("f16_32x128", Matrix, Float, {32, 128}, {32, 32}, 8, 1),
      tiled("f16_32x128_shallow", Matrix, Float, {32, 128}, {32, 32}, 4, 1),
      tiled("f16_64x128", Matrix, Float, {64, 128}, {32, 32}, 8, 1),
      tiled("f16_128x128", Matrix, Float, {128, 128}, {64, 64}, 8, 1),
      tiled("q8_32x128", Matrix, Blockwise, {32, 128}, {32, 32}, 4, 1),
      tiled("q8dot_16x64", Scalar, Blockwise, {16, 64}, {4, 4}, 4, 1),
      tiled("q8dot_64x64", Scalar, Blockwise, {64, 64}, {8, 4}, 4, 1),
      tiled("plain_32x64", Scalar, Float, {32, 64}, {4, 4}, 8, 1),
  };
}

// A subgroup of few lanes has room for few sums.
void shrink_parts(ProjectVariant& variant) {
  const Extent parts{variant.tile.tokens / variant.part.tokens, variant.tile.rows / variant.part.rows};
  variant.part = {std::max(variant.part.tokens / 4, variant.instruction.size), 32};
  variant.tile = {variant.part.tokens * parts.tokens, variant.part.rows * parts.rows};
}

bool fits(const ProjectVariant& variant, const Features& features) {
  if (variant.method == Matvec)
    return variant.slices * (variant.arithmetic == Float ? 1296 : 528) <= features.shared_bytes;
  if (variant.method == Wide) return variant.slices * 32 * 80 <= features.shared_bytes;
  if (variant.method == Strip) return features.subgroup <= 32 && variant.slices * 32 * 80 <= features.shared_bytes;
  const uint32_t threads = variant.tile_threads(features.subgroup);
  const uint32_t row_bytes = (variant.step + 1) * 16 + (variant.arithmetic == Blockwise ? variant.step * 4 : 0);
  const uint32_t shared_bytes = variant.stages * (variant.tile.tokens + variant.tile.rows) * row_bytes + 16;
  // The loader gives four threads to a row, and counts rows in eights.
  const bool loadable = threads >= 32 && threads / 4 <= std::min(variant.tile.tokens, variant.tile.rows);
  return loadable && threads <= features.workgroup_threads && shared_bytes <= features.shared_bytes;
}

std::vector<ProjectVariant> fitting_variants(std::vector<ProjectVariant> all, const Features& features) {
  std::vector<ProjectVariant> offered;
  for (ProjectVariant& variant : all) {
    if (variant.method == Matrix || variant.method == Strip) {
      variant.instruction = variant.arithmetic == Float ? features.f16_matrix : features.int8_matrix;
    }
    if (!variant.instruction) continue;
    if (variant.method == Matrix && features.subgroup < 16) shrink_parts(variant);
    if (fits(variant, features)) offered.push_back(std::move(variant));
  }
  return offered;
}

}  // namespace

uint32_t ProjectVariant::tile_threads(uint32_t lanes) const {
  return tile.tokens / part.tokens * (tile.rows / part.rows) * (method == Matrix ? lanes : 1);
}

std::vector<ProjectVariant> project_variants(const Features& features) {
  return for_each_subgroup_size(features, [](const Features& each) { return fitting_variants(table(), each); });
}

std::vector<ProjectVariant> expert_variants(const Features& features) {
  return for_each_subgroup_size(features, [](const Features& each) { return fitting_variants(expert_table(), each); });
}

std::vector<Preference> default_project_variants(uint32_t rows) {
  const uint32_t too_few_for_large_tiles = std::max((ceil_div(kEnoughWorkgroups, ceil_div(rows, 128)) - 1) * 128, 64U);
  return {
      {2, {rows <= kFewRows ? "vec_int8_16" : "vec_int8_8", "vec_f32_16", "vec_f32_4"}},
      {4, {"vec_int8_8", "strip_8", "vec_f32_4"}},
      {16, {rows <= kFewRows ? "strip_16" : "strip_8", "strip_8", "wide_8", "vec_f32_4"}},
      {32, {rows <= kFewRows ? "strip_16" : "strip_8", "strip_8", "dot_64x64", "q8dot_64x64", "plain_64x64"}},
      {too_few_for_large_tiles, {"int8_64x64", "f16_64x64", "dot_64x64", "q8dot_64x64", "plain_64x64"}},
      {UINT32_MAX, {"int8_128x128", "f16_128x128_deep", "f16_128x128", "dot_128x128", "q8dot_64x64", "plain_64x64"}}};
}

}  // namespace ridge::vulkan
