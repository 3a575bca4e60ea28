#include "backend/gpu/kernels/project/variants.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace ridge::gpu {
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

ProjectVariant direct(const char* name, uint32_t slices, uint32_t rows) {
  ProjectVariant variant = sliced(name, Direct, Float, slices);
  variant.tile = {32, rows};
  return variant;
}

// A subgroup takes 32 rows and all the tokens.
ProjectVariant rows(const char* name, Extent tile) { return tiled(name, Rows, Float, tile, {tile.tokens, 32}, 32, 1); }

ProjectVariant swizzled(ProjectVariant variant) {
  variant.swizzled = true;
  return variant;
}

ProjectVariant split(ProjectVariant variant, uint32_t workgroups) {
  variant.workgroups = workgroups;
  return variant;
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
      direct("direct_16", 16, 32),
      direct("direct_8", 8, 16),
      direct("direct_4", 4, 32),
      direct("direct_3", 3, 32),
      tiled("int8_256x128", Matrix, Rotated, {256, 128}, {64, 64}, 4, 1),
      tiled("int8_128x128", Matrix, Rotated, {128, 128}, {64, 64}, 4, 1),
      swizzled(tiled("int8_128x128_swizzled", Matrix, Rotated, {128, 128}, {64, 64}, 4, 1)),
      split(tiled("int8_128x128_split", Matrix, Rotated, {128, 128}, {64, 64}, 8, 1), 256),
      split(tiled("int8_64x128_split", Matrix, Rotated, {64, 128}, {64, 32}, 8, 1), 512),
      tiled("int8_64x64", Matrix, Rotated, {64, 64}, {32, 32}, 8, 2),
      tiled("q8_128x128", Matrix, Blockwise, {128, 128}, {64, 32}, 4, 1),
      tiled("f16_128x128", Matrix, Float, {128, 128}, {64, 64}, 4, 1),
      tiled("f16_128x128_deep", Matrix, Float, {128, 128}, {64, 64}, 8, 1),
      split(tiled("f16_64x128_split", Matrix, Float, {64, 128}, {64, 32}, 8, 1), 512),
      tiled("f16_64x64", Matrix, Float, {64, 64}, {32, 32}, 8, 1),
      tiled("dot_128x128", Scalar, Rotated, {128, 128}, {8, 8}, 4, 1),
      swizzled(tiled("dot_256x128_swizzled", Scalar, Rotated, {256, 128}, {16, 8}, 4, 1)),
      swizzled(tiled("dot_128x128_swizzled", Scalar, Rotated, {128, 128}, {8, 8}, 4, 1)),
      tiled("dot_64x64", Scalar, Rotated, {64, 64}, {4, 4}, 8, 1),
      tiled("q8dot_64x64", Scalar, Blockwise, {64, 64}, {8, 4}, 4, 1),
      tiled("dot2_64x64", Dot2, Float, {64, 64}, {8, 4}, 8, 1),
      tiled("plain_64x64", Scalar, Float, {64, 64}, {8, 4}, 8, 1),
  };
}

// An expert sees few tokens, so its weights are never expanded.
std::vector<ProjectVariant> expert_table() {
  return {
      sliced("vec_int8", Matvec, Blockwise, 0),
      sliced("vec_f32", Matvec, Float, 0),
      rows("direct_16x128", {16, 128}),
      rows("direct_32x128", {32, 128}),
      rows("direct_64x256", {64, 256}),
      tiled("f16_16x64", Matrix, Float, {16, 64}, {16, 32}, 8, 1),
      tiled("f16_32x128_shallow", Matrix, Float, {32, 128}, {32, 32}, 4, 1),
      tiled("f16_64x128", Matrix, Float, {64, 128}, {32, 32}, 8, 1),
      tiled("f16_128x128", Matrix, Float, {128, 128}, {64, 64}, 8, 1),
      tiled("q8_32x128", Matrix, Blockwise, {32, 128}, {32, 32}, 4, 1),
      tiled("q8dot_16x64", Scalar, Blockwise, {16, 64}, {4, 4}, 4, 1),
      tiled("q8dot_64x64", Scalar, Blockwise, {64, 64}, {8, 4}, 4, 1),
      tiled("dot2_32x64", Dot2, Float, {32, 64}, {4, 4}, 8, 1),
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
  if (variant.method == Matvec || variant.method == Wide)
    return variant.slices * variant.slice_bytes() <= features.shared_bytes;
  if (variant.is_narrow())
    return features.layouts.f16 && variant.slices * variant.slice_bytes() <= features.shared_bytes;
  if (variant.method == Rows)
    return features.layouts.f16 && variant.tile.tokens * (36 * 16 + 4) <= features.shared_bytes;
  if (variant.method == Dot2 && !features.f16_dot2) return false;
  if (variant.swizzled && variant.method == Matrix && !features.layouts.int8_by_line) return false;
  // Where these cannot win, they would only prolong tuning.
  if (variant.swizzled && variant.method == Scalar && features.int8_matrix.size == 16) return false;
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
    if (variant.method == Matrix) {
      variant.instruction = variant.arithmetic == Float ? features.f16_matrix : features.int8_matrix;
    }
    if (!variant.instruction) continue;
    variant.layout = features.layouts.f16.value_or(MatrixLayout());
    if (variant.method == Matrix && features.subgroup < 16) shrink_parts(variant);
    if (fits(variant, features)) offered.push_back(std::move(variant));
  }
  return offered;
}

}  // namespace

uint32_t ProjectVariant::tile_threads(uint32_t lanes) const {
  return tile.tokens / part.tokens * (tile.rows / part.rows) * (method >= Scalar ? 1 : lanes);
}

uint32_t ProjectVariant::slice_bytes() const {
  if (method == Matvec) return arithmetic == Float ? 1296 : 528;
  return method == Wide ? 32 * 80 : (16 * (32 + 4) + tile.tokens) * sizeof(float);
}

std::vector<ProjectVariant> project_variants(const Features& features) {
  return for_each_subgroup_size(features, [](const Features& each) { return fitting_variants(table(), each); });
}

std::vector<ProjectVariant> expert_variants(const Features& features) {
  return for_each_subgroup_size(features, [](const Features& each) { return fitting_variants(expert_table(), each); });
}

std::vector<Preference> default_project_variants(uint32_t rows) {
  const uint32_t too_few_for_large_tiles = std::max((ceil_div(kEnoughWorkgroups, ceil_div(rows, 128)) - 1) * 128, 64U);
  const auto large = [](std::string_view dot) -> std::vector<std::string_view> {
    return {"int8_128x128_swizzled", "int8_128x128", "f16_128x128_deep", "f16_128x128", dot,
            "dot_128x128",           "q8dot_64x64",  "dot2_64x64",       "plain_64x64"};
  };
  const std::string_view direct = rows <= 2 * kFewRows ? "direct_8" : "direct_4";
  return {
      {2, {rows <= kFewRows ? "vec_int8_16" : "vec_int8_8", "vec_f32_16", "vec_f32_4"}},
      {4, {"vec_int8_8", direct, "vec_f32_4"}},
      {16, {direct, "wide_8", "vec_f32_4"}},
      {32, {direct, "dot_64x64", "q8dot_64x64", "f16_64x64", "dot2_64x64", "plain_64x64"}},
      {too_few_for_large_tiles, {"int8_64x64", "f16_64x64", "dot_64x64", "q8dot_64x64", "dot2_64x64", "plain_64x64"}},
      {std::max(too_few_for_large_tiles, 384U), large("dot_128x128_swizzled")},
      {UINT32_MAX, large("dot_256x128_swizzled")}};
}

}  // namespace ridge::gpu
