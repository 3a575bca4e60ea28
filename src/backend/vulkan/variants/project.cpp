// The variants of a projection, and their defaults.

#include "backend/gpu/kernels/common/banks.h"
#include "backend/vulkan/variants/products.h"
#include "base/arithmetic.h"

namespace ridge::vulkan {
namespace {

namespace params = gpu::params;
using enum gpu::Arithmetic;
using enum gpu::Method;

constexpr Form kVecInt8{.shader = "matvec_int8", .method = Matvec, .units = Units::Scalar, .arithmetic = Blockwise};
constexpr Form kVecF32{.shader = "matvec_f32", .method = Matvec, .units = Units::Scalar, .arithmetic = Float};
constexpr Form kWide{.shader = "matvec_wide", .method = Wide, .units = Units::Scalar, .arithmetic = Blockwise};
constexpr Form kDirect{.shader = "direct", .method = Direct, .units = Units::Registers, .arithmetic = Float};
constexpr Form kInt8{.shader = "tiles_int8", .method = Tiles, .units = Units::Matrix, .arithmetic = Rotated};
constexpr Form kF16{.shader = "tiles_f16", .method = Tiles, .units = Units::Matrix, .arithmetic = Float};
constexpr Form kDot{.shader = "tiles_dot", .method = Tiles, .units = Units::Scalar, .arithmetic = Rotated};
constexpr Form kQ8Dot{.shader = "tiles_q8dot", .method = Tiles, .units = Units::Scalar, .arithmetic = Blockwise};
constexpr Form kDot2{.shader = "tiles_dot2", .method = Tiles, .units = Units::Dot2, .arithmetic = Float};
constexpr Form kPlain{.shader = "tiles_plain", .method = Tiles, .units = Units::Scalar, .arithmetic = Float};

constexpr ProductRow kTable[]{
    {.name = "vec_int8_16", .form = kVecInt8, .slices = 16},
    {.name = "vec_int8_8", .form = kVecInt8, .slices = 8},
    {.name = "vec_int8_4", .form = kVecInt8, .slices = 4},
    {.name = "vec_f32_16", .form = kVecF32, .slices = 16},
    {.name = "vec_f32_4", .form = kVecF32, .slices = 4},
    {.name = "wide_8", .form = kWide, .slices = 8, .tile = {8, 32}},
    {.name = "direct_16", .form = kDirect, .slices = 16, .tile = {32, 32}},
    {.name = "direct_12", .form = kDirect, .slices = 12, .tile = {32, 32}},
    {.name = "direct_8", .form = kDirect, .slices = 8, .tile = {32, 32}},
    {.name = "direct_4", .form = kDirect, .slices = 4, .tile = {32, 32}},
    {.name = "direct_4_ahead", .form = kDirect, .slices = 4, .tile = {32, 32}, .fetches_ahead = true},
    {.name = "direct_3", .form = kDirect, .slices = 3, .tile = {32, 32}, .fetches_ahead = true},
    {.name = "direct_2", .form = kDirect, .slices = 2, .tile = {32, 32}, .fetches_ahead = true},
    {.name = "int8_256x128", .form = kInt8, .tile = {256, 128}, .part = {64, 64}, .step = 4},
    {.name = "int8_128x128", .form = kInt8, .tile = {128, 128}, .part = {64, 64}, .step = 4},
    {.name = "int8_128x128_swizzled", .form = kInt8, .tile = {128, 128}, .part = {64, 64}, .step = 4, .swizzled = true},
    {.name = "int8_128x128_split", .form = kInt8, .tile = {128, 128}, .part = {64, 64}, .step = 8, .workgroups = 256},
    {.name = "int8_64x128_split", .form = kInt8, .tile = {64, 128}, .part = {64, 32}, .step = 8, .workgroups = 512},
    {.name = "f16_128x128", .form = kF16, .tile = {128, 128}, .part = {64, 64}, .step = 4},
    {.name = "f16_128x128_deep", .form = kF16, .tile = {128, 128}, .part = {64, 64}, .step = 8, .keeps_step = true},
    {.name = "f16_64x128_split", .form = kF16, .tile = {64, 128}, .part = {64, 32}, .step = 8, .workgroups = 512},
    {.name = "f16_64x64", .form = kF16, .tile = {64, 64}, .part = {32, 32}, .step = 8},
    {.name = "dot_128x128", .form = kDot, .tile = {128, 128}, .part = {8, 8}, .step = 4},
    {.name = "dot_256x128_swizzled", .form = kDot, .tile = {256, 128}, .part = {16, 8}, .step = 4, .swizzled = true},
    {.name = "dot_128x128_swizzled", .form = kDot, .tile = {128, 128}, .part = {8, 8}, .step = 4, .swizzled = true},
    {.name = "dot_64x64", .form = kDot, .tile = {64, 64}, .part = {4, 4}, .step = 8},
    {.name = "q8dot_64x64", .form = kQ8Dot, .tile = {64, 64}, .part = {8, 4}, .step = 4},
    {.name = "dot2_64x64", .form = kDot2, .tile = {64, 64}, .part = {8, 4}, .step = 8},
    {.name = "plain_64x64", .form = kPlain, .tile = {64, 64}, .part = {8, 4}, .step = 8},
};

constexpr uint32_t kFewRows = gpu::kEnoughWorkgroups * 32;

// A matvec takes as many tokens at once as fit, so only one must.
gpu::PipelineKey largest_pipeline(const gpu::Features& features, const gpu::ProjectVariant& variant,
                                  const params::BankConstants& bank) {
  const gpu::Launch launch{.shader = variant.shader,
                           .threads = variant.method == Tiles
                                          ? variant.threads
                                          : round_up(variant.slices * gpu::kSliceThreads, variant.subgroup)};
  if (variant.method == Matvec) return gpu::pipeline_of<params::Matvec>(launch, {.bank = bank, .tokens = 1});
  if (variant.method == Wide)
    return gpu::pipeline_of<params::MatvecWide>(launch, {.bank = bank, .tokens = variant.tile.tokens});
  if (variant.method == Direct) {
    return gpu::pipeline_of<params::Direct>(
        launch,
        {.bank = bank, .tokens = variant.tile.tokens, .rows = kTileRows, .layout = features.layouts.f16->constants()});
  }
  return gpu::pipeline_of<params::Tiles>(
      launch, {.bank = variant.rotates() ? gpu::Bank().constants() : bank, .tile = variant.tiling});
}

}  // namespace

std::vector<gpu::ProjectVariant> ShaderLibrary::project_variants(const gpu::Features& features, Banks banks) const {
  return fitting_products(kTable, features, banks, std::bind_front(largest_pipeline, std::cref(features)));
}

std::vector<gpu::Preference> ShaderLibrary::project_defaults(uint32_t rows) const {
  const uint32_t too_few_for_large_tiles = gpu::too_few_for_large_tiles(rows);
  const auto large = [](std::string_view dot) -> std::vector<std::string_view> {
    return {"int8_128x128_swizzled", "int8_128x128", "f16_128x128_deep", "f16_128x128", dot,
            "dot_128x128",           "q8dot_64x64",  "dot2_64x64",       "plain_64x64"};
  };
  const std::string_view direct = rows <= 2 * kFewRows ? "direct_8" : "direct_4";
  return {{.most_rows = 2, .names = {rows <= kFewRows ? "vec_int8_16" : "vec_int8_8", "vec_f32_16", "vec_f32_4"}},
          {.most_rows = 4, .names = {direct, "vec_int8_8", "vec_f32_4"}},
          {.most_rows = 16, .names = {direct, "wide_8", "vec_f32_4"}},
          {.most_rows = 32, .names = {direct, "dot_64x64", "q8dot_64x64", "f16_64x64", "dot2_64x64", "plain_64x64"}},
          {.most_rows = too_few_for_large_tiles,
           .names = {"int8_64x128_split", "f16_64x64", "dot_64x64", "q8dot_64x64", "dot2_64x64", "plain_64x64"}},
          {.most_rows = std::max(too_few_for_large_tiles, 384U), .names = large("dot_128x128_swizzled")},
          {.most_rows = UINT32_MAX, .names = large("dot_256x128_swizzled")}};
}

}  // namespace ridge::vulkan
