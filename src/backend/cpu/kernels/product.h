#pragma once

// A tile of weights times a block of tokens.
//
// The weights stand still: a patch of them, a few columns of one or two vectors of rows, is unpacked into registers,
// and all the tokens pass by it, each broadcast 32 bits at a time. So a weight is read and unpacked once, in the order
// in which it lies in memory, and one kernel serves every batch size.

#include <algorithm>
#include <type_traits>

#include "backend/cpu/kernels/unpacking.h"

HWY_BEFORE_NAMESPACE();
namespace ridge::cpu::HWY_NAMESPACE {

inline constexpr uint32_t kPatchVectors = kHas32Registers ? 2 : 1;
inline constexpr uint32_t kPatchRows = kPatchVectors * kLanes;
inline constexpr bool kHasByteDotProduct = HWY_TARGET <= HWY_AVX3_DL;

inline constexpr hn::Repartition<int8_t, decltype(kI32)> kI8;
inline constexpr hn::Repartition<int16_t, decltype(kI32)> kI16;

HWY_INLINE Ints splat_word(const void* word) {
  int32_t bits = 0;
  hwy::CopyBytes<sizeof bits>(word, &bits);
  return hn::Set(kI32, bits);
}

// Quantised weights with codes of at most kBits, for activations of type T.
template <uint32_t kBits, uint32_t kGroups, class T>
struct CodePatch {
  static constexpr uint32_t kGroupColumns = kRunColumns / kGroups;
  static constexpr uint32_t kColumns = std::min<uint32_t>(kGroupColumns, 32 / sizeof(T));
  static constexpr uint32_t kWords = kColumns * sizeof(T) / 4;
  static constexpr uint32_t kTokensAtOnce = kHas32Registers ? 4 : 1;

  // Without a dot product of bytes, pairs of products are summed in 16 bits for as long as they cannot overflow.
  static constexpr bool kSumsIn16Bits = sizeof(T) == 1 && !kHasByteDotProduct && kBits < 8;
  static constexpr uint32_t kWordsIn16Bits = kSumsIn16Bits ? std::min(128U >> kBits, kWords) : 1;

  Ints codes[kPatchVectors][kWords];
  Floats scales[kPatchVectors];
  Floats offsets[kPatchVectors];
  uint32_t column;  // within the run

  // From a PackedRun or an UnpackedRun.
  template <class Source>
  HWY_INLINE CodePatch(const Source& run, uint32_t first_column, uint32_t first_row) : column(first_column) {
    RIDGE_UNROLL
    for (uint32_t v = 0; v < kPatchVectors; ++v) {
      const auto rows = run.rows(first_row + v * kLanes);
      rows.load_factors(column / kGroupColumns, scales[v], offsets[v]);
      RIDGE_UNROLL
      for (uint32_t quad = 0; quad < kColumns / 4; ++quad) {
        const Ints bytes = rows.codes(column / 4 + quad);
        if constexpr (sizeof(T) == 1) {
          codes[v][quad] = bytes;
        } else {
          codes[v][2 * quad] = hn::And(bytes, hn::Set(kI32, 0x00ff00ff));
          codes[v][2 * quad + 1] = hn::And(hn::ShiftRight<8>(bytes), hn::Set(kI32, 0x00ff00ff));
        }
      }
    }
  }

  // Adds the products of kWordsIn16Bits words.
  static HWY_INLINE Ints add_products(const Ints* weights, const T* x, Ints dot) {
    if constexpr (sizeof(T) == 2) {
      Ints unused = hn::Zero(kI32);  // only other architectures keep a second sum
      return hn::ReorderWidenMulAccumulate(kI32, hn::BitCast(kI16, *weights), hn::BitCast(kI16, splat_word(x)), dot,
                                           unused);
    } else if constexpr (kSumsIn16Bits) {
      auto pairs = hn::Zero(kI16);
      RIDGE_UNROLL
      for (uint32_t i = 0; i < kWordsIn16Bits; ++i) {
        pairs = hn::Add(pairs, hn::SatWidenMulPairwiseAdd(kI16, hn::BitCast(kU8, weights[i]),
                                                          hn::BitCast(kI8, splat_word(x + 4 * i))));
      }
      return hn::Add(dot, hn::WidenMulPairwiseAdd(kI32, pairs, hn::Set(kI16, 1)));
    } else {
      return hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(kU8, *weights), hn::BitCast(kI8, splat_word(x)), dot);
    }
  }

  template <uint32_t kTokens>
  HWY_INLINE void apply(const Run<T>* HWY_RESTRICT x, float* HWY_RESTRICT sums) const {
    Ints dots[kTokens * kPatchVectors];
    RIDGE_UNROLL
    for (Ints& dot : dots) dot = hn::Zero(kI32);
    RIDGE_UNROLL
    for (uint32_t word = 0; word < kWords; word += kWordsIn16Bits) {
      RIDGE_UNROLL
      for (uint32_t i = 0; i < kTokens * kPatchVectors; ++i) {
        const T* values = x[i / kPatchVectors].values + column + word * (4 / sizeof(T));
        dots[i] = add_products(&codes[i % kPatchVectors][word], values, dots[i]);
      }
    }
    RIDGE_UNROLL
    for (uint32_t i = 0; i < kTokens * kPatchVectors; ++i) {
      const Run<T>& run = x[i / kPatchVectors];
      const uint32_t v = i % kPatchVectors;
      float* sum = sums + i / kPatchVectors * kTileRows + v * kLanes;
      const Floats total = splat(kColumns == kRunColumns ? run.sum : run.half_sums[column / kColumns]);
      const Floats rest = hn::NegMulAdd(offsets[v], total, hn::Load(kF32, sum));
      hn::Store(hn::MulAdd(hn::ConvertTo(kF32, dots[i]), hn::Mul(scales[v], splat(run.scale)), rest), kF32, sum);
    }
  }
};

// Weights of type W: float, hwy::float16_t or hwy::bfloat16_t.
template <class W>
struct FloatPatch {
  static constexpr uint32_t kColumns = 8;
  static constexpr uint32_t kTokensAtOnce = 4;

  Floats weights[kPatchVectors][kColumns];
  uint32_t column;  // within the run

  HWY_INLINE FloatPatch(const W* run, uint32_t first_column, uint32_t first_row) : column(first_column) {
    RIDGE_UNROLL
    for (uint32_t i = 0; i < kPatchVectors * kColumns; ++i) {
      const W* source = run + (column + i / kPatchVectors) * kTileRows + first_row + i % kPatchVectors * kLanes;
      const auto loaded = hn::Load(hn::Rebind<W, decltype(kF32)>(), source);
      if constexpr (std::is_same_v<W, float>) {
        weights[i % kPatchVectors][i / kPatchVectors] = loaded;
      } else {
        weights[i % kPatchVectors][i / kPatchVectors] = hn::PromoteTo(kF32, loaded);
      }
    }
  }

  template <uint32_t kTokens>
  HWY_INLINE void apply(const Run<float>* HWY_RESTRICT x, float* HWY_RESTRICT sums) const {
    Floats dots[kTokens * kPatchVectors];
    RIDGE_UNROLL
    for (uint32_t c = 0; c < kColumns; ++c) {
      RIDGE_UNROLL
      for (uint32_t i = 0; i < kTokens * kPatchVectors; ++i) {
        const Floats value = splat(x[i / kPatchVectors].values[column + c]);
        const Floats weight = weights[i % kPatchVectors][c];
        dots[i] = c == 0 ? hn::Mul(weight, value) : hn::MulAdd(weight, value, dots[i]);
      }
    }
    RIDGE_UNROLL
    for (uint32_t i = 0; i < kTokens * kPatchVectors; ++i) {
      float* sum = sums + i / kPatchVectors * kTileRows + i % kPatchVectors * kLanes;
      hn::Store(hn::Add(hn::Load(kF32, sum), dots[i]), kF32, sum);
    }
  }
};

// Several tokens go at once to hide the latency of their sums.
template <class Patch, class T>
HWY_INLINE void pass_tokens(const Patch& patch, const Run<T>* x, uint32_t tokens, float* sums) {
  constexpr uint32_t kStep = Patch::kTokensAtOnce;
  for (; tokens >= kStep; tokens -= kStep, x += kStep, sums += kStep * kTileRows) patch.template apply<kStep>(x, sums);
  for (; tokens > 0; --tokens, ++x, sums += kTileRows) patch.template apply<1>(x, sums);
}

template <class Patch, class Source, class T>
HWY_INLINE void multiply_run(const Source& run, const Run<T>* x, uint32_t tokens, float* sums) {
  for (uint32_t row = 0; row < kTileRows; row += kPatchRows) {
    RIDGE_UNROLL
    for (uint32_t column = 0; column < kRunColumns; column += Patch::kColumns) {
      pass_tokens(Patch(run, column, row), x, tokens, sums + row);
    }
  }
}

// A lone token gets a copy without the loops over tokens, so that unpacking and multiplying interleave.
template <Packing kPacking, class T, bool kLoneToken>
HWY_NOINLINE void multiply_packed(const std::byte* tile, OperandBlock operands, float* sums) {
  using Patch = CodePatch<kPacking.code_bits(), kPacking.groups, T>;
  constexpr StretchLayout kLayout{kPacking};
  constexpr size_t kRunBytes = kLayout.bytes() / kLayout.runs();
  const uint32_t tokens = kLoneToken ? 1 : operands.tokens;
  const Run<T>* x = operands.run<T>(0);
  for (uint32_t first = 0; first < operands.runs; first += kLayout.runs(), tile += kLayout.bytes()) {
    for (uint32_t run = 0; run < kLayout.runs(); ++run, x += tokens) {
      prefetch(tile + run * kRunBytes + kPrefetchDistance, kRunBytes);
      multiply_run<Patch>(PackedRun<kPacking>{tile, run}, x, tokens, sums);
    }
  }
}

template <uint32_t kBits, uint32_t kGroups, class T>
HWY_NOINLINE void multiply_unpacked(Unpacker unpack, const uint32_t* table, const std::byte* tile,
                                    OperandBlock operands, float* sums) {
  UnpackedRun unpacked;
  for (uint32_t run = 0; run < operands.runs; ++run) {
    unpack(tile, run, table, unpacked);
    multiply_run<CodePatch<kBits, kGroups, T>>(unpacked, operands.run<T>(run), operands.tokens, sums);
  }
}

template <class W>
HWY_NOINLINE void multiply_floats(const std::byte* tile, OperandBlock operands, float* sums) {
  using Patch = FloatPatch<W>;
  constexpr size_t kColumnBytes = kTileRows * sizeof(W);
  for (uint32_t run = 0; run < operands.runs; ++run, tile += kRunColumns * kColumnBytes) {
    for (uint32_t column = 0; column < kRunColumns; column += Patch::kColumns) {
      prefetch(tile + column * kColumnBytes + kPrefetchDistance, Patch::kColumns * kColumnBytes);
      for (uint32_t row = 0; row < kTileRows; row += kPatchRows) {
        const Patch patch(reinterpret_cast<const W*>(tile), column, row);
        pass_tokens(patch, operands.run<float>(run), operands.tokens, sums + row);
      }
    }
  }
}

// Unpacks straight into registers.
template <WeightType kType>
void multiply_directly(const std::byte* tile, const OperandBlock& operands, float* sums) {
  constexpr Packing kPacking = packing_of(kType);
  const bool lone = operands.tokens == 1;
  if (operands.type == Operand::Int16) {
    (lone ? multiply_packed<kPacking, int16_t, true> : multiply_packed<kPacking, int16_t, false>)(tile, operands, sums);
  } else {
    (lone ? multiply_packed<kPacking, int8_t, true> : multiply_packed<kPacking, int8_t, false>)(tile, operands, sums);
  }
}

// Unpacks through the first-level cache, so that a type adds no copy of the loops over tokens.
template <WeightType kType>
void multiply_indirectly(const std::byte* tile, const OperandBlock& operands, float* sums) {
  constexpr Packing kPacking = packing_of(kType);
  constexpr uint32_t kBits = std::max(kPacking.code_bits(), 4U);
  const auto multiply = operands.type == Operand::Int16 ? multiply_unpacked<8, kPacking.groups, int16_t>
                                                        : multiply_unpacked<kBits, kPacking.groups, int8_t>;
  multiply(unpack_run<kPacking>, code_table(kType).data(), tile, operands, sums);
}

inline void multiply_tile(WeightType type, const std::byte* tile, const OperandBlock& block, float* sums) {
  using enum WeightType;
  // clang-format off
  switch (type) {
    case F32: return multiply_floats<float>(tile, block, sums);
    case F16: return multiply_floats<hwy::float16_t>(tile, block, sums);
    case BF16: return multiply_floats<hwy::bfloat16_t>(tile, block, sums);
    case Q4_0: return multiply_directly<Q4_0>(tile, block, sums);
    case Q5_0: return multiply_directly<Q5_0>(tile, block, sums);
    case Q8_0: return multiply_directly<Q8_0>(tile, block, sums);
    case Q4_K: return multiply_directly<Q4_K>(tile, block, sums);
    case Q5_K: return multiply_directly<Q5_K>(tile, block, sums);
    case Q6_K: return multiply_directly<Q6_K>(tile, block, sums);
    case Q1_0: return multiply_indirectly<Q1_0>(tile, block, sums);
    case Q2_0: return multiply_indirectly<Q2_0>(tile, block, sums);
    case Q4_1: return multiply_indirectly<Q4_1>(tile, block, sums);
    case Q5_1: return multiply_indirectly<Q5_1>(tile, block, sums);
    case Q2_K: return multiply_indirectly<Q2_K>(tile, block, sums);
    case Q3_K: return multiply_indirectly<Q3_K>(tile, block, sums);
    case TQ1_0: return multiply_indirectly<TQ1_0>(tile, block, sums);
    case TQ2_0: return multiply_indirectly<TQ2_0>(tile, block, sums);
    case IQ1_S: return multiply_indirectly<IQ1_S>(tile, block, sums);
    case IQ1_M: return multiply_indirectly<IQ1_M>(tile, block, sums);
    case IQ2_XXS: return multiply_indirectly<IQ2_XXS>(tile, block, sums);
    case IQ2_XS: return multiply_indirectly<IQ2_XS>(tile, block, sums);
    case IQ2_S: return multiply_indirectly<IQ2_S>(tile, block, sums);
    case IQ3_XXS: return multiply_indirectly<IQ3_XXS>(tile, block, sums);
    case IQ3_S: return multiply_indirectly<IQ3_S>(tile, block, sums);
    case IQ4_NL: return multiply_indirectly<IQ4_NL>(tile, block, sums);
    case IQ4_XS: return multiply_indirectly<IQ4_XS>(tile, block, sums);
    case MXFP4: return multiply_indirectly<MXFP4>(tile, block, sums);
    case HFQ4_G256: return multiply_indirectly<HFQ4_G256>(tile, block, sums);
    case HFQ4_G128: return multiply_indirectly<HFQ4_G128>(tile, block, sums);
    case HFQ6: return multiply_indirectly<HFQ6>(tile, block, sums);
    case MQ4: return multiply_indirectly<MQ4>(tile, block, sums);
    case MQ4_V2: return multiply_indirectly<MQ4_V2>(tile, block, sums);
    case MQ6: return multiply_indirectly<MQ6>(tile, block, sums);
    case MQ3_V2: return multiply_indirectly<MQ3_V2>(tile, block, sums);
    case MQ5_V2: return multiply_indirectly<MQ5_V2>(tile, block, sums);
    case MQ6_V2: return multiply_indirectly<MQ6_V2>(tile, block, sums);
  }
  // clang-format on
}

inline void store_tile(Epilogue epilogue, const float* sums, const float* gates, uint32_t tokens, RowView output) {
  for (uint32_t i = 0; i < tokens * kTileRows; i += kLanes) {
    float* target = output[i / kTileRows] + i % kTileRows;
    prefetch(target + kTileRows, sizeof(Floats));  // this thread's next tile, as a rule
    Floats result = hn::Load(kF32, sums + i);
    if (epilogue == Epilogue::Add) result = hn::Add(result, hn::LoadU(kF32, target));
    if (epilogue == Epilogue::SiluGated) result = hn::Mul(result, silu(hn::Load(kF32, gates + i)));
    if (epilogue == Epilogue::GeluGated) result = hn::Mul(result, gelu(hn::Load(kF32, gates + i)));
    if (epilogue == Epilogue::ClampGated) result = clamp_gated(hn::Load(kF32, gates + i), result);
    hn::StoreU(result, kF32, target);
  }
}

}  // namespace ridge::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
