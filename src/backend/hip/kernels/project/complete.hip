// Completes a tiled product: adds up the results of its splits, and the products of each token's outliers.

#include "backend/hip/kernels/common/bank.h"
#include "backend/hip/kernels/common/rotation.h"
#include "backend/hip/kernels/project/epilogue.h"

namespace ridge::hip {

DEVICE float weight_at(const TileReader& reader, uint row, uint column) {
  Float4 values[8];
  reader.afresh().read_block(row, column / 32, values);
  uint bits = 0;
  UNROLL(i, 32) bits |= column % 32 == i ? bit_cast<Uint4>(values[i / 4])[i % 4] : 0;
  return bit_cast<float>(bits);
}

// Of a rotated type: the column's unit of stored weights, times that column of the rotation.
DEVICE float unrotated_weight_at(const TileReader& reader, uint row, uint column) {
  const uint place = column % kUnitWeights;
  const uint hadamard_signs = ballot(__builtin_popcount(lane_index() & place) % 2 != 0);
  const uint first_sign = signs_of_block(kFirstSigns, place / 32) >> place % 32;
  float sum = 0;
#pragma unroll 1
  for (uint block = 0; block < kUnitRuns; ++block) {
    Float4 values[8];
    reader.afresh().read_block(row, column / kUnitWeights * kUnitRuns + block, values);
    const uint block_sign = (first_sign + __builtin_popcount(block & place / 32)) % 2;
    const uint signs = signs_of_block(kSecondSigns, block) ^ hadamard_signs ^ -block_sign;
    UNROLL(i, 8) sum += total(with_signs(values[i], signs >> i * 4));
  }
  return sum / 16;
}

// A wave takes a tile at a time, and a lane one of its rows.
template <auto kWeightAt>
DEVICE float outlier_products(const Call<params::Complete>& call, Array<const params::Outlier> outliers, uint tile) {
  const TileReader reader =
      open_tile(call.buffers.product.bank, call.buffers.all_tables, call.constants.bank, call.arguments.bank, tile);
  float sum = 0;
#pragma unroll 1
  for (uint i = 0; i < params::kMostOutliers && outliers[i].column != params::kNoColumn; ++i)
    sum += outliers[i].value * kWeightAt(reader, lane_index(), outliers[i].column);
  return sum;
}

// A workgroup takes some of one token's results.
template <auto kWeightAt>
DEVICE void complete_with(const Call<params::Complete>& call) {
  const auto& [bank, result, splits, split_tokens] = call.arguments;
  const uint token = group_y();
  const auto outliers = constants_of<params::Outlier>(call.buffers.outliers).from(token * params::kMostOutliers);
  const bool has_outliers = call.constants.outliers && outliers[0].column != params::kNoColumn;
  if (splits == 0 && !has_outliers) return;
  const uint before = bank.tiles_before * 32;
  const auto results = array_of<float>(call.buffers.product.results).from(row_start(result, token) + before);
  const auto partials = constants_of<float>(call.buffers.partials).from(token * result.stride + before);
  const auto biases = constants_of<float>(call.buffers.product.biases).from(before);
  for (uint first = group_x() * call.threads; first < bank.tiles * 8; first += call.groups_x * call.threads) {
    const uint quad = first + thread_index();
    if (splits > 0 && quad < bank.tiles * 8) {
      Float4 sum = call.constants.epilogue.finish == Finish::Add ? results.as<Float4>()[quad] : 0;
      if (call.constants.epilogue.biased) sum += biases.as<const Float4>()[quad];
      for (uint split = 0; split < splits; ++split)
        sum += partials.from(split * split_tokens * result.stride).as<const Float4>()[quad];
      results.as<Float4>()[quad] = sum;
    }
    if (!has_outliers) continue;
    memory_barrier();
    const uint end = min((first + call.threads) / 8, bank.tiles);
    for (uint tile = first / 8 + wave_index(); tile < end; tile += call.threads / kLanes)
      results[tile * 32 + lane_index()] += outlier_products<kWeightAt>(call, outliers, tile);
  }
}

KERNEL(256) void complete(Call<params::Complete> call) { complete_with<weight_at>(call); }
KERNEL(256) void complete_rotated(Call<params::Complete> call) { complete_with<unrotated_weight_at>(call); }

}  // namespace ridge::hip
