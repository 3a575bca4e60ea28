// The variants of the experts' products, and their defaults.

#include "backend/gpu/params/experts.h"

#include "backend/vulkan/variants/products.h"
#include "base/arithmetic.h"

namespace ridge::vulkan {
namespace {

namespace params = gpu::params;
using enum gpu::Arithmetic;
using enum gpu::Method;

constexpr Form kVecInt8{
    .shader = "expert_matvec_int8", .method = Matvec, .units = Units::Scalar, .arithmetic = Blockwise};
constexpr Form kVecF32{.shader = "expert_matvec_f32", .method = Matvec, .units = Units::Scalar, .arithmetic = Float};
constexpr Form kDirect{
    .shader = "expert_tiles_direct", .method = Tiles, .units = Units::Registers, .arithmetic = Float};
constexpr Form kF16{.shader = "expert_tiles_f16", .method = Tiles, .units = Units::Matrix, .arithmetic = Float};
constexpr Form kQ8Dot{.shader = "expert_tiles_q8dot", .method = Tiles, .units = Units::Scalar, .arithmetic = Blockwise};
constexpr Form kDot2{.shader = "expert_tiles_dot2", .method = Tiles, .units = Units::Dot2, .arithmetic = Float};
constexpr Form kPlain{.shader = "expert_tiles_plain", .method = Tiles, .units = Units::Scalar, .arithmetic = Float};

// An expert sees few tokens, so its weights are never expanded.
constexpr ProductRow kTable[]{
    {.name = "vec_int8", .form = kVecInt8, .slices = 20},
    {.name = "vec_int8_6", .form = kVecInt8, .slices = 6},
    {.name = "vec_f32", .form = kVecF32, .slices = 20},
    {.name = "direct_16x128", .form = kDirect, .tile = {16, 128}, .part = {16, 32}, .step = 32},
    {.name = "direct_32x128", .form = kDirect, .tile = {32, 128}, .part = {32, 32}, .step = 32},
    {.name = "direct_64x256", .form = kDirect, .tile = {64, 256}, .part = {64, 32}, .step = 32},
    {.name = "f16_16x64", .form = kF16, .tile = {16, 64}, .part = {16, 32}, .step = 8},
    {.name = "f16_32x128_shallow", .form = kF16, .tile = {32, 128}, .part = {32, 32}, .step = 4},
    {.name = "f16_64x128", .form = kF16, .tile = {64, 128}, .part = {32, 32}, .step = 8},
    {.name = "f16_128x128", .form = kF16, .tile = {128, 128}, .part = {64, 64}, .step = 8},
    {.name = "q8dot_16x64", .form = kQ8Dot, .tile = {16, 64}, .part = {4, 4}, .step = 4},
    {.name = "q8dot_64x64", .form = kQ8Dot, .tile = {64, 64}, .part = {8, 4}, .step = 4},
    {.name = "dot2_32x64", .form = kDot2, .tile = {32, 64}, .part = {4, 4}, .step = 8},
    {.name = "plain_32x64", .form = kPlain, .tile = {32, 64}, .part = {4, 4}, .step = 8},
};

// A matvec takes as many slices as fit, so only one must.
gpu::PipelineKey largest_pipeline(const gpu::Features& features, const gpu::ProjectVariant& variant,
                                  const params::BankConstants& bank) {
  if (variant.method == Matvec) {
    return gpu::pipeline_of<params::ExpertMatvec>(
        {.shader = variant.shader, .threads = round_up(gpu::kSliceThreads, variant.subgroup)}, {.bank = bank});
  }
  return gpu::pipeline_of<params::ExpertTiles>(
      {.shader = variant.shader, .threads = variant.threads},
      {.bank = bank, .tile = variant.tiling, .layout = features.layouts.f16.value_or(gpu::MatrixLayout()).constants()});
}

}  // namespace

std::vector<gpu::ProjectVariant> ShaderLibrary::expert_variants(const gpu::Features& features, Banks banks) const {
  return fitting_products(kTable, features, banks, std::bind_front(largest_pipeline, std::cref(features)));
}

// The other matrix tiles decode two blocks in a thread, which one driver makes three times slower for some types.
std::vector<gpu::Preference> ShaderLibrary::expert_defaults(const Mixture& op) const {
  const auto rows_for = [&](uint32_t tokens_an_expert) { return tokens_an_expert * op.routed() / op.chosen; };
  return {{.most_rows = 2, .names = {"vec_int8", "vec_f32"}},
          {.most_rows = std::clamp(rows_for(1), 2U, 32U), .names = {"vec_int8_6", "vec_f32"}},
          {.most_rows = rows_for(24),
           .names = {"direct_16x128", "f16_32x128_shallow", "f16_16x64", "q8dot_16x64", "dot2_32x64", "plain_32x64"}},
          {.most_rows = rows_for(96),
           .names = {"direct_32x128", "f16_64x128", "f16_32x128_shallow", "f16_16x64", "q8dot_64x64", "dot2_32x64",
                     "plain_32x64"}},
          {.most_rows = UINT32_MAX,
           .names = {"f16_64x128", "f16_32x128_shallow", "f16_16x64", "q8dot_64x64", "dot2_32x64", "plain_32x64"}}};
}

}  // namespace ridge::vulkan
