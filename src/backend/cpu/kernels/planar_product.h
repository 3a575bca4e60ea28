#pragma once

// A planar tile times a block of tokens, which is how experts are multiplied.

#include <algorithm>
#include <type_traits>

#include "backend/cpu/kernels/planar_tile.h"
#include "backend/cpu/kernels/product.h"

HWY_BEFORE_NAMESPACE();
namespace ridge::cpu::HWY_NAMESPACE {

// Unpacks straight into registers. In decode, nearly every expert has one token.
template <Packing kPacking>
HWY_NOINLINE void multiply_lone_token(const PlanarSource& source, const Run<int8_t>* HWY_RESTRICT x,
                                      float* HWY_RESTRICT sums) {
  using Patch = CodePatch<kPacking.code_bits(), kPacking.groups, int8_t>;
  UnitHeader header;
  const PlanarTile<kPacking> tile(source, header);
  for (uint32_t run = 0; run < source.runs; ++run, ++x) {
    tile.begin(run);
    for (uint32_t row = 0; row < kTileRows; row += kLanes) {
      const auto rows = tile.rows(run, row);
      Floats sum = hn::Load(kF32, sums + row);
      RIDGE_UNROLL
      for (uint32_t group = 0; group < kPacking.groups; ++group) {
        Ints codes[Patch::kWords];
        RIDGE_UNROLL
        for (uint32_t i = 0; i < Patch::kWords; ++i) codes[i] = rows.codes(group * Patch::kWords + i);
        Ints dot = hn::Zero(kI32);
        RIDGE_UNROLL
        for (uint32_t i = 0; i < Patch::kWords; i += Patch::kWordsIn16Bits)
          dot = Patch::add_products(codes + i, x->values + group * Patch::kColumns + 4 * i, dot);
        Floats scale;
        Floats offset;
        rows.load_factors(group, scale, offset);
        sum = hn::NegMulAdd(offset, splat(kPacking.groups == 1 ? x->sum : x->half_sums[group]), sum);
        sum = hn::MulAdd(hn::ConvertTo(kF32, dot), hn::Mul(scale, splat(x->scale)), sum);
      }
      hn::Store(sum, kF32, sums + row);
    }
  }
}

template <Packing kPacking>
struct PlanarRun {
  const PlanarTile<kPacking>& tile;
  uint32_t run;

  HWY_INLINE auto rows(uint32_t first) const { return tile.rows(run, first); }
};

template <Packing kPacking>
HWY_NOINLINE void multiply_planes_directly(const PlanarSource& source, OperandBlock operands, float* sums) {
  UnitHeader header;
  const PlanarTile<kPacking> tile(source, header);
  for (uint32_t run = 0; run < source.runs; ++run) {
    tile.begin(run);
    multiply_run<CodePatch<kPacking.code_bits(), kPacking.groups, int8_t>>(
        PlanarRun<kPacking>{tile, run}, operands.run<int8_t>(run), operands.tokens, sums);
  }
}

using PlanarUnpacker = void (*)(const PlanarSource& source, UnitHeader& header, uint32_t run, UnpackedRun& unpacked);

template <Packing kPacking>
void unpack_planar_run(const PlanarSource& source, UnitHeader& header, uint32_t run, UnpackedRun& unpacked) {
  const PlanarTile<kPacking> tile(source, header);
  tile.begin(run);
  for (uint32_t row = 0; row < kTileRows; row += kLanes) store_rows(tile.rows(run, row), row, unpacked);
}

// Unpacks through the first-level cache, so that a type adds no copy of the loops over tokens.
template <uint32_t kBits, uint32_t kGroups, class T>
HWY_NOINLINE void multiply_planes_indirectly(PlanarUnpacker unpack, const PlanarSource& source, OperandBlock operands,
                                             float* sums) {
  UnitHeader header;
  UnpackedRun unpacked;
  for (uint32_t run = 0; run < operands.runs; ++run) {
    unpack(source, header, run, unpacked);
    multiply_run<CodePatch<kBits, kGroups, T>>(unpacked, operands.run<T>(run), operands.tokens, sums);
  }
}

template <WeightType kType>
void multiply_planar_codes(PlanarSource source, const OperandBlock& operands, float* sums) {
  constexpr Packing kPacking = packing_of(kType);
  constexpr PlanarUnpacker kUnpack = unpack_planar_run<kPacking>;
  static const uint32_t* const kTable = code_table(kType).data();
  source.table = kTable;
  if (operands.type == Operand::Int16)
    return multiply_planes_indirectly<8, kPacking.groups, int16_t>(kUnpack, source, operands, sums);
  if (operands.tokens == 1) return multiply_lone_token<kPacking>(source, operands.run<int8_t>(0), sums);
  // Most files' experts have one of these types.
  if constexpr (has_header(kPacking)) {
    multiply_planes_directly<kPacking>(source, operands, sums);
  } else {
    constexpr uint32_t kBits = std::max(kPacking.code_bits(), 4U);
    multiply_planes_indirectly<kBits, kPacking.groups, int8_t>(kUnpack, source, operands, sums);
  }
}

template <class W>
HWY_INLINE Floats float_of(Ints words, uint32_t index) {
  if constexpr (std::is_same_v<W, hwy::float16_t>) return half_of(words, index);
  if constexpr (std::is_same_v<W, float>) return hn::BitCast(kF32, words);
  return hn::BitCast(kF32, moved(words, 16 * index, 16, 0xFFFF0000));
}

template <class W>
HWY_NOINLINE void multiply_planar_floats(const std::byte* tile, OperandBlock operands, float* sums) {
  constexpr uint32_t kInAWord = 4 / sizeof(W);
  using Patch = FloatPatch<float>;
  alignas(64) float weights[Patch::kColumns * kTileRows];
  for (uint32_t column = 0; column < operands.runs * kRunColumns; column += Patch::kColumns) {
    for (uint32_t first = 0; first < Patch::kColumns; first += 4 * kInAWord, tile += 4 * kWordBytes) {
      prefetch(tile + kPrefetchDistance, 4 * kWordBytes);
      for (uint32_t row = 0; row < kTileRows; row += kLanes) {
        Ints words[4];
        load_four_words(tile, row, words);
        RIDGE_UNROLL
        for (uint32_t i = 0; i < 4 * kInAWord; ++i)
          hn::Store(float_of<W>(words[i / kInAWord], i % kInAWord), kF32, weights + (first + i) * kTileRows + row);
      }
    }
    for (uint32_t row = 0; row < kTileRows; row += kPatchRows) {
      Patch patch(weights, 0, row);
      patch.column = column % kRunColumns;
      pass_tokens(patch, operands.run<float>(column / kRunColumns), operands.tokens, sums + row);
    }
  }
}

inline void multiply_planar_tile(WeightType type, const std::byte* tile, const std::byte* next,
                                 const OperandBlock& block, float* sums) {
  using enum WeightType;
  const PlanarSource source{tile, next, block.runs, nullptr};
  // clang-format off
  switch (type) {
    case F32: return multiply_planar_floats<float>(tile, block, sums);
    case F16: return multiply_planar_floats<hwy::float16_t>(tile, block, sums);
    case BF16: return multiply_planar_floats<hwy::bfloat16_t>(tile, block, sums);
    case Q4_0: return multiply_planar_codes<Q4_0>(source, block, sums);
    case Q5_0: return multiply_planar_codes<Q5_0>(source, block, sums);
    case Q8_0: return multiply_planar_codes<Q8_0>(source, block, sums);
    case Q4_K: return multiply_planar_codes<Q4_K>(source, block, sums);
    case Q5_K: return multiply_planar_codes<Q5_K>(source, block, sums);
    case Q6_K: return multiply_planar_codes<Q6_K>(source, block, sums);
    case Q1_0: return multiply_planar_codes<Q1_0>(source, block, sums);
    case Q2_0: return multiply_planar_codes<Q2_0>(source, block, sums);
    case Q4_1: return multiply_planar_codes<Q4_1>(source, block, sums);
    case Q5_1: return multiply_planar_codes<Q5_1>(source, block, sums);
    case Q2_K: return multiply_planar_codes<Q2_K>(source, block, sums);
    case Q3_K: return multiply_planar_codes<Q3_K>(source, block, sums);
    case TQ1_0: return multiply_planar_codes<TQ1_0>(source, block, sums);
    case TQ2_0: return multiply_planar_codes<TQ2_0>(source, block, sums);
    case IQ1_S: return multiply_planar_codes<IQ1_S>(source, block, sums);
    case IQ1_M: return multiply_planar_codes<IQ1_M>(source, block, sums);
    case IQ2_XXS: return multiply_planar_codes<IQ2_XXS>(source, block, sums);
    case IQ2_XS: return multiply_planar_codes<IQ2_XS>(source, block, sums);
    case IQ2_S: return multiply_planar_codes<IQ2_S>(source, block, sums);
    case IQ3_XXS: return multiply_planar_codes<IQ3_XXS>(source, block, sums);
    case IQ3_S: return multiply_planar_codes<IQ3_S>(source, block, sums);
    case IQ4_NL: return multiply_planar_codes<IQ4_NL>(source, block, sums);
    case IQ4_XS: return multiply_planar_codes<IQ4_XS>(source, block, sums);
    case MXFP4: return multiply_planar_codes<MXFP4>(source, block, sums);
    case HFQ4_G256: return multiply_planar_codes<HFQ4_G256>(source, block, sums);
    case HFQ4_G128: return multiply_planar_codes<HFQ4_G128>(source, block, sums);
    case HFQ6: return multiply_planar_codes<HFQ6>(source, block, sums);
    case MQ4: return multiply_planar_codes<MQ4>(source, block, sums);
    case MQ4_V2: return multiply_planar_codes<MQ4_V2>(source, block, sums);
    case MQ6: return multiply_planar_codes<MQ6>(source, block, sums);
    case MQ3_V2: return multiply_planar_codes<MQ3_V2>(source, block, sums);
    case MQ5_V2: return multiply_planar_codes<MQ5_V2>(source, block, sums);
    case MQ6_V2: return multiply_planar_codes<MQ6_V2>(source, block, sums);
  }
  // clang-format on
}

}  // namespace ridge::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
