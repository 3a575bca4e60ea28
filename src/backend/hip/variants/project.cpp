// The kernels and variants of a projection, and their defaults.

#include "backend/hip/variants/products.h"

namespace ridge::hip {
namespace {

namespace params = gpu::params;
using enum gpu::Arithmetic;
using enum gpu::Method;

constexpr Form kVecInt8{.shader = "matvec_int8", .method = Matvec, .units = Units::Scalar, .arithmetic = Blockwise};
constexpr Form kVecF32{.shader = "matvec_f32", .method = Matvec, .units = Units::Scalar, .arithmetic = Float};
constexpr Form kWide{.shader = "matvec_wide", .method = Wide, .units = Units::Scalar, .arithmetic = Blockwise};
constexpr Form kInt4{.shader = "tiles_int4", .method = Tiles, .units = Units::Matrix, .arithmetic = Nibbles};
constexpr Form kInt8{.shader = "tiles_int8", .method = Tiles, .units = Units::Matrix, .arithmetic = Rotated};
constexpr Form kQ8{.shader = "tiles_q8", .method = Tiles, .units = Units::Matrix, .arithmetic = Blockwise};
constexpr Form kF16{.shader = "tiles_f16", .method = Tiles, .units = Units::Matrix, .arithmetic = Float};
constexpr Form kDot{.shader = "tiles_int8", .method = Tiles, .units = Units::Scalar, .arithmetic = Rotated};
constexpr Form kQ8Dot{.shader = "tiles_q8", .method = Tiles, .units = Units::Scalar, .arithmetic = Blockwise};
constexpr Form kDot2{.shader = "tiles_f16", .method = Tiles, .units = Units::Dot2, .arithmetic = Float};

constexpr ProductRow kTable[]{
    {.name = "vec_int8_16", .form = kVecInt8, .slices = 16},
    {.name = "vec_int8_8", .form = kVecInt8, .slices = 8},
    {.name = "vec_int8_4", .form = kVecInt8, .slices = 4},
    {.name = "vec_f32_16", .form = kVecF32, .slices = 16},
    {.name = "vec_f32_4", .form = kVecF32, .slices = 4},
    {.name = "wide_8", .form = kWide, .slices = 8, .tile = {8, 32}},
    {.name = "int4_128x128", .form = kInt4, .tile = {128, 128}, .part = {64, 32}},
    {.name = "int4_64x128_split", .form = kInt4, .tile = {64, 128}, .part = {64, 32}, .workgroups = 512},
    {.name = "int8_256x128", .form = kInt8, .tile = {256, 128}, .part = {64, 64}},
    {.name = "int8_128x128", .form = kInt8, .tile = {128, 128}, .part = {64, 64}},
    {.name = "int8_128x128_split", .form = kInt8, .tile = {128, 128}, .part = {64, 64}, .workgroups = 256},
    {.name = "int8_64x128_split", .form = kInt8, .tile = {64, 128}, .part = {64, 32}, .workgroups = 512},
    {.name = "q8_128x128", .form = kQ8, .tile = {128, 128}, .part = {64, 32}},
    {.name = "q8_32x128_split", .form = kQ8, .tile = {32, 128}, .part = {16, 32}, .workgroups = 512},
    {.name = "f16_128x128", .form = kF16, .tile = {128, 128}, .part = {64, 64}},
    {.name = "f16_128x128_split", .form = kF16, .tile = {128, 128}, .part = {64, 64}, .workgroups = 256},
    {.name = "f16_32x128_split", .form = kF16, .tile = {32, 128}, .part = {32, 32}, .workgroups = 512},
    {.name = "f16_16x128_split", .form = kF16, .tile = {16, 128}, .part = {16, 32}, .workgroups = 512},
    {.name = "dot_256x128", .form = kDot, .tile = {256, 128}, .part = {64, 64}},
    {.name = "dot_128x128", .form = kDot, .tile = {128, 128}, .part = {64, 64}},
    {.name = "dot_64x128_split", .form = kDot, .tile = {64, 128}, .part = {64, 32}, .workgroups = 512},
    {.name = "q8dot_128x128", .form = kQ8Dot, .tile = {128, 128}, .part = {64, 32}},
    {.name = "q8dot_32x128_split", .form = kQ8Dot, .tile = {32, 128}, .part = {16, 32}, .workgroups = 512},
    {.name = "dot2_128x128", .form = kDot2, .tile = {128, 128}, .part = {64, 64}},
    {.name = "dot2_32x128_split", .form = kDot2, .tile = {32, 128}, .part = {32, 32}, .workgroups = 512},
};

}  // namespace

std::vector<KernelEntry> project_kernels() {
  return {
      kernel<params::Quantise>("quantise_f16", "quantise"),
      kernel<params::Quantise>("quantise_q8", "quantise"),
      kernel<params::Quantise>("quantise_int8", "quantise"),
      kernel<params::Quantise>("quantise_int4", "quantise"),
      kernel<params::MeasureRows>("measure_rows", "expand"),
      kernel<params::Expand>("expand", "expand"),
      tiled_kernel<params::Tiles>("tiles_int4", "nibble_tiles"),
      tiled_kernel<params::Tiles>("tiles_int8", "rotated_tiles"),
      tiled_kernel<params::Tiles>("tiles_q8", "decoded_tiles"),
      tiled_kernel<params::Tiles>("tiles_f16", "decoded_tiles"),
      kernel<params::Complete>("complete", "complete"),
      kernel<params::Complete>("complete_rotated", "complete"),
  };
}

std::vector<gpu::ProjectVariant> ModuleLibrary::project_variants(const gpu::Features& features, Banks banks) const {
  return offered_products(kTable, features, banks);
}

std::vector<gpu::Preference> ModuleLibrary::project_defaults(uint32_t rows) const {
  const bool few_rows = rows <= gpu::kEnoughWorkgroups * 32;
  return {{.most_rows = 2, .names = {few_rows ? "vec_int8_16" : "vec_int8_8", "vec_f32_16"}},
          {.most_rows = 4, .names = {"vec_int8_8", "vec_f32_4"}},
          {.most_rows = 8, .names = {"wide_8", "vec_f32_4"}},
          {.most_rows = 16, .names = {"f16_16x128_split", "wide_8", "vec_f32_4"}},
          {.most_rows = 32, .names = {"f16_32x128_split", "q8dot_32x128_split", "dot2_32x128_split"}},
          {.most_rows = 64,
           .names = {"int4_64x128_split", "int8_64x128_split", "f16_32x128_split", "dot_64x128_split",
                     "q8dot_32x128_split", "dot2_32x128_split"}},
          {.most_rows = gpu::too_few_for_large_tiles(rows),
           .names = {"int4_64x128_split", "int8_64x128_split", "f16_128x128_split", "dot_64x128_split",
                     "q8dot_32x128_split", "dot2_32x128_split"}},
          {.most_rows = UINT32_MAX,
           .names = {"int4_128x128", "int8_128x128", "f16_128x128", "dot_128x128", "q8dot_128x128", "dot2_128x128"}}};
}

}  // namespace ridge::hip
