#include "backend/gpu/kernels/project/products.h"

#include "backend/gpu/kernels/common/tile_layout.h"
#include "base/arithmetic.h"

namespace ridge::gpu {
namespace {

constexpr uint32_t kWideTokens = 8;

// By Arithmetic.
constexpr std::array kQuantisers{"quantise_f16", "quantise_q8", "quantise_int8"};
constexpr std::array kMatrixTiles{"tiles_f16", "tiles_q8", "tiles_int8"};
constexpr std::array kScalarTiles{"tiles_plain", "tiles_q8dot", "tiles_dot"};

}  // namespace

uint64_t operand_bytes(uint64_t rows, uint32_t row_bytes) { return rows * round_up(row_bytes, 128); }

uint32_t input_steps(bool normed, const Bank& bank) {
  return (normed ? 1 : 0) | (bank.first_matrix.input_scales ? 2 : 0) | (info(bank.first_matrix.type).rotated ? 4 : 0);
}

PipelineKey quantiser(Arithmetic arithmetic, uint32_t columns, uint32_t steps, const Features& features) {
  const uint32_t lanes = ceil_div(columns, 256) * 8;
  const uint32_t threads = round_up(ceil_div(lanes, ceil_div(lanes, 512)), features.subgroup);
  return {kQuantisers.at(static_cast<size_t>(arithmetic)), threads, {columns, steps}};
}

Tiling tiling_of(const ProjectVariant& variant, uint32_t columns, bool split) {
  const auto [size, depth] = variant.instruction;
  const uint32_t slices = std::min(variant.slices, ceil_div(columns, 256));
  if (variant.method == Method::Wide) {
    return {"matvec_wide", static_cast<uint32_t>(round_up(slices * 32, variant.subgroup)), {kWideTokens, kTileRows}};
  }
  const Words constants{variant.tile.tokens,
                        variant.tile.rows,
                        variant.part.tokens,
                        variant.part.rows,
                        variant.step,
                        variant.stages,
                        size,
                        depth,
                        split};
  const uint32_t threads = variant.tile_threads(variant.subgroup);
  if (variant.method == Method::Rows)
    return {"expert_tiles_direct", threads, variant.tile, constants + variant.layout.constants()};
  const auto& shaders = variant.method == Method::Matrix ? kMatrixTiles : kScalarTiles;
  return {variant.method == Method::Dot2 ? "tiles_dot2" : shaders.at(static_cast<size_t>(variant.arithmetic)), threads,
          variant.tile, constants + Words{variant.swizzled}};
}

}  // namespace ridge::gpu
