// Multiplies a few tokens by a bank, reading each weight once. The norm, the rounding of inputs to int8 and the
// epilogue are all inside, because at this width a dispatch costs as much as reading several megabytes.
//
// A workgroup takes a tile, and its waves (the slices) take the units in turn.

#include "backend/hip/kernels/project/decode_limits.h"
#include "backend/hip/kernels/project/epilogue.h"
#include "backend/hip/kernels/project/slice_product.h"

namespace ridge::hip {

template <bool kInt8, uint kTokens, uint kTogether, WeightType... kListed>
DEVICE void matvec(const Call<params::Matvec>& call, const params::BankConstants& types) {
  using Product = SliceProduct<kInt8, kTokens, kTogether, kListed...>;
  SHARED typename Product::Staged staged[most_matvec_slices(kInt8, kTokens)];
  const auto& [bank, result, source, tokens, epsilon] = call.arguments;
  const uint columns = call.constants.bank.columns, slices = call.threads / kLanes;
  const bool normed{call.constants.inputs.norm};
  const uint first_token = group_x() * kTokens;
  // Small parts come last in a bank and often have the widest type, so their slow tiles should start first.
  const uint tile = bank.tiles - 1 - group_y();

  const TileReader reader = open_tile(call.buffers.product.bank, call.buffers.all_tables, types, bank, tile);
  Sources<kTokens> sources{call.constants.inputs,
                           columns,
                           array_of<Float4>(call.buffers.sources),
                           constants_of<Float4>(call.buffers.norm_weights),
                           {}};
  UNROLL(token, kTokens) sources.starts[token] = row_start(source, min(first_token + token, tokens - 1));
  Product product(staged[wave_index()]);
#pragma nounroll
  for (uint unit = wave_index(); unit * kUnitWeights < columns; unit += slices) product.add_unit(reader, sources, unit);
  product.publish(normed);
  barrier();

  const Epilogue epilogue = epilogue_of(call.constants.epilogue, call.buffers.product);
  const uint row = (bank.tiles_before + tile) * 32 + lane_index();
#pragma nounroll
  for (uint token = wave_index(); token < kTokens && first_token + token < tokens; token += slices) {
    const float own = row_product(staged, slices, token, normed, columns, epsilon);
    const float partner = shuffle_xor(own, 16);
    if (epilogue.has_result(row)) epilogue.finish_one(row_start(result, first_token + token), row, own, partner);
  }
}

// NVIDIA's compiler takes all the registers that a kernel's threads allow. Where 80 suffice, a bound above the real
// threads makes room for a third workgroup of eight slices.
consteval uint lone_type_bound(Packing packing) {
  return packing.words <= 5 && packing.coding != Coding::Levels ? 768 : most_matvec_slices(true, 1) * kLanes;
}

using enum WeightType;

#define MATVEC(name, int8, tokens, ...)                                                               \
  KERNEL(most_matvec_slices(int8, tokens) * kLanes) void name##_##tokens(Call<params::Matvec> call) { \
    matvec<int8, tokens, __VA_ARGS__>(call, call.constants.bank);                                     \
  }

#define MATVEC_OF_ONE_TYPE(type)                                                                                \
  KERNEL(lone_type_bound(packing_of(type))) void matvec_int8_##type(Call<params::Matvec> call) {                \
    constexpr uint kNone = params::kNoType;                                                                     \
    matvec<true, 1, kNoOthers>(call, {call.constants.bank.columns, KnownType(type).word, kNone, kNone, kNone}); \
  }

FOR_EACH_LONE_TYPE(MATVEC_OF_ONE_TYPE)
MATVEC(matvec_int8, true, 1, 2, Q4_K, Q6_K, Q5_K, Q8_0, Q4_0, IQ4_XS, MQ4)
MATVEC(matvec_int8, true, 2, 2, Q4_K, Q6_K, Q5_K, Q8_0)
MATVEC(matvec_int8, true, 4, 2, Q4_K, Q6_K, Q5_K, Q8_0)
MATVEC(matvec_f32, false, 1, 2, Q8_0)
MATVEC(matvec_f32, false, 2, 1, Q8_0)
MATVEC(matvec_f32, false, 4, 1)

}  // namespace ridge::hip
