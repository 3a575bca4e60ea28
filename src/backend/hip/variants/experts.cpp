// The kernels and variants of a mixture of experts, and their defaults.

#include "backend/gpu/params/experts.h"

#include "backend/hip/variants/products.h"

namespace ridge::hip {
namespace {

using enum gpu::Arithmetic;
using enum gpu::Method;

constexpr Form kVecInt8{
    .shader = "expert_matvec_int8", .method = Matvec, .units = Units::Scalar, .arithmetic = Blockwise};
constexpr Form kVecF32{.shader = "expert_matvec_f32", .method = Matvec, .units = Units::Scalar, .arithmetic = Float};
constexpr Form kQ8{.shader = "expert_tiles_q8", .method = Tiles, .units = Units::Matrix, .arithmetic = Blockwise};
constexpr Form kF16{.shader = "expert_tiles_f16", .method = Tiles, .units = Units::Matrix, .arithmetic = Float};
constexpr Form kQ8Dot{.shader = "expert_tiles_q8", .method = Tiles, .units = Units::Scalar, .arithmetic = Blockwise};
constexpr Form kDot2{.shader = "expert_tiles_f16", .method = Tiles, .units = Units::Dot2, .arithmetic = Float};

// An expert sees few tokens, so its weights are never expanded.
constexpr ProductRow kExpertTable[]{
    {.name = "vec_int8", .form = kVecInt8, .slices = 20},
    {.name = "vec_int8_6", .form = kVecInt8, .slices = 6},
    {.name = "vec_f32", .form = kVecF32, .slices = 20},
    {.name = "q8_16x128", .form = kQ8, .tile = {16, 128}, .part = {16, 32}},
    {.name = "q8_64x128", .form = kQ8, .tile = {64, 128}, .part = {32, 32}},
    {.name = "f16_16x128", .form = kF16, .tile = {16, 128}, .part = {16, 32}},
    {.name = "f16_64x128", .form = kF16, .tile = {64, 128}, .part = {64, 32}},
    {.name = "q8dot_16x128", .form = kQ8Dot, .tile = {16, 128}, .part = {16, 32}},
    {.name = "q8dot_64x128", .form = kQ8Dot, .tile = {64, 128}, .part = {32, 32}},
    {.name = "dot2_16x128", .form = kDot2, .tile = {16, 128}, .part = {16, 32}},
    {.name = "dot2_64x128", .form = kDot2, .tile = {64, 128}, .part = {64, 32}},
};

}  // namespace

std::vector<KernelEntry> experts_kernels() {
  return {tiled_kernel<gpu::params::ExpertTiles>("expert_tiles_q8", "expert_tiles"),
          tiled_kernel<gpu::params::ExpertTiles>("expert_tiles_f16", "expert_tiles")};
}

std::vector<gpu::ProjectVariant> ModuleLibrary::expert_variants(const gpu::Features& features, Banks banks) const {
  return offered_products(kExpertTable, features, banks);
}

std::vector<gpu::Preference> ModuleLibrary::expert_defaults(const Mixture& op) const {
  const auto rows_for = [&](uint32_t tokens_an_expert) { return tokens_an_expert * op.routed() / op.chosen; };
  return {{.most_rows = 2, .names = {"vec_int8", "vec_f32"}},
          {.most_rows = std::clamp(rows_for(1), 2U, 32U), .names = {"vec_int8_6", "vec_f32"}},
          {.most_rows = rows_for(24), .names = {"f16_16x128", "q8dot_16x128", "dot2_16x128"}},
          {.most_rows = UINT32_MAX, .names = {"f16_64x128", "q8dot_64x128", "dot2_64x128"}}};
}

}  // namespace ridge::hip
