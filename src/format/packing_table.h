#pragma once

// How each weight type fills the form that packing.h describes. GPU kernels include this too.

#include <bit>
#include <cstdint>

#include "format/weight_type.h"

namespace ridge {

inline constexpr uint32_t kRunWeights = 32;
inline constexpr uint32_t kUnitRuns = 8;
inline constexpr uint32_t kUnitWeights = kUnitRuns * kRunWeights;
inline constexpr uint32_t kEachByte = 0x01010101;

enum class Coding : uint32_t {
  // A bit of each code for each word. From its lowest bit, a code is cut into pieces of 8, 4, 2 and 1 bits. The piece
  // of n bits takes n words, and has quad q in word q % n, from bit q / n * n of each byte. A lone bit counts double.
  Bits,
  // Four bits as above, which choose among 16 levels.
  Levels,
  // Each byte of the first words, with index_bits extra bits above it, chooses a point of a grid: eight magnitudes or
  // four. The last word has the signs, those of quad q in bit q of each byte.
  Octets,
  Quads,
  // Chooses eight of -8, 0 and 8 as Octets does. Further extra bits, one for the run or (with two groups) one for each
  // point, say whether 1 is added or taken away.
  Ternary,
  // Five digits of base 3 in a byte, as a fraction of 256. Bytes 0 and 2 of the word, bytes 1 and 3, and two extra
  // bytes give five pairs of digits each, and the top two bits of two more bytes a last one. Pair p is bytes p % 2 and
  // p % 2 + 2 of quad p / 2.
  Trits,
};

// What a field m of multiple_bits stands for.
enum class Multiples : uint32_t {
  Plain,
  Signed,    // in two's complement
  Odd,       // (2m + 1) / 2^halvings
  Exponent,  // 2^(m - 128), and there is no scale
};

struct Packing {
  Coding coding = Coding::Bits;
  uint32_t words = 0;
  uint32_t centre = 0;  // 0 or a power of two
  uint32_t index_bits = 0;
  // Every eight weights have an even number of minus signs. So their parity is free to hold one of the first four
  // extra bits, which flips the last sign and is not stored otherwise.
  bool even_signs = false;
  uint32_t groups = 1;
  uint32_t multiple_bits = 0;
  Multiples multiples = Multiples::Plain;
  uint32_t halvings = 0;
  bool has_minimum = false;
  uint32_t factor_size = 2;  // f16 or f32
  uint32_t factor_runs = kUnitRuns;

  constexpr uint32_t points() const { return coding == Coding::Quads ? 8 : 4; }
  constexpr uint32_t extra_code_bits() const {
    if (coding == Coding::Trits) return 20;
    return points() * index_bits + (coding != Coding::Ternary ? 0 : groups == 1 ? 1 : 4);
  }
  constexpr uint32_t factors() const { return has_minimum ? 2 : 1; }
  constexpr uint32_t factor_bytes() const { return factors() * factor_size; }
  constexpr uint32_t stored_extra_bits() const {
    return extra_code_bits() + factors() * groups * multiple_bits - (even_signs ? 4 : 0);
  }

  // Codes of 8 bits are signed, and all others are not.
  constexpr uint32_t code_bits() const {
    if (coding == Coding::Bits && words > 1) return words;
    return centre == 0 ? 8 : std::bit_width(centre);
  }
};

// Not for float types.
constexpr Packing packing_of(WeightType type) {
  using enum Coding;
  using enum Multiples;
  const auto affine = [](uint32_t bits, uint32_t factor_size, uint32_t factor_runs) {
    return Packing{.words = bits, .has_minimum = true, .factor_size = factor_size, .factor_runs = factor_runs};
  };
  // clang-format off
  switch (type) {
    case WeightType::Q1_0: return {.words = 1, .centre = 1, .factor_runs = 4};
    case WeightType::Q2_0: return {.words = 2, .centre = 1, .factor_runs = 2};
    case WeightType::Q4_0: return {.words = 4, .centre = 8, .factor_runs = 1};
    case WeightType::Q5_0: return {.words = 5, .centre = 16, .factor_runs = 1};
    case WeightType::Q8_0: return {.words = 8, .factor_runs = 1};
    case WeightType::Q4_1: return affine(4, 2, 1);
    case WeightType::Q5_1: return affine(5, 2, 1);
    case WeightType::Q2_K: return {.words = 2, .groups = 2, .multiple_bits = 4, .has_minimum = true};
    case WeightType::Q3_K: return {.words = 3, .centre = 4, .groups = 2, .multiple_bits = 6, .multiples = Signed};
    case WeightType::Q4_K: return {.words = 4, .multiple_bits = 8, .has_minimum = true};
    case WeightType::Q5_K: return {.words = 5, .multiple_bits = 8, .has_minimum = true};
    case WeightType::Q6_K: return {.words = 6, .centre = 32, .groups = 2, .multiple_bits = 8, .multiples = Signed};
    case WeightType::TQ1_0: return {.coding = Trits, .words = 1, .centre = 1};
    case WeightType::TQ2_0: return {.words = 2, .centre = 1};
    case WeightType::IQ4_NL: return {.coding = Levels, .words = 4, .factor_runs = 1};
    case WeightType::IQ4_XS: return {.coding = Levels, .words = 4, .multiple_bits = 6, .multiples = Signed};
    case WeightType::MXFP4: return {.coding = Levels, .words = 4, .centre = 16, .multiple_bits = 8,
                                    .multiples = Exponent, .factor_size = 0, .factor_runs = 1};
    //                                coding   words  centre  index  even   groups  multiple  halvings
    case WeightType::IQ1_S:   return {Ternary, 1,     16,     3,     false, 1,      3, Odd,   3};
    case WeightType::IQ1_M:   return {Ternary, 1,     16,     3,     false, 2,      3, Odd,   3};
    case WeightType::IQ2_XXS: return {Octets,  2,     64,     0,     true,  1,      4, Odd,   3};
    case WeightType::IQ2_XS:  return {Octets,  2,     64,     1,     true,  2,      4, Odd,   3};
    case WeightType::IQ2_S:   return {Octets,  2,     64,     2,     false, 2,      4, Odd,   3};
    case WeightType::IQ3_XXS: return {Quads,   3,     64,     0,     true,  1,      4, Odd,   2};
    case WeightType::IQ3_S:   return {Quads,   3,     16,     1,     false, 1,      4, Odd,   0};
    case WeightType::HFQ4_G256:
    case WeightType::MQ4: return affine(4, 4, 8);
    case WeightType::HFQ4_G128: return affine(4, 4, 4);
    case WeightType::MQ3_V2: return affine(3, 2, 4);
    case WeightType::MQ4_V2: return affine(4, 2, 4);
    case WeightType::MQ5_V2: return affine(5, 2, 4);
    case WeightType::MQ6_V2: return affine(6, 2, 4);
    case WeightType::HFQ6:
    case WeightType::MQ6: return affine(6, 4, 8);
    case WeightType::F32:
    case WeightType::F16:
    case WeightType::BF16: break;
  }
  // clang-format on
  return {};
}

// tile_layout.h explains headers.
constexpr bool has_header(const Packing& packing) {
  return packing.multiple_bits == 8 && packing.multiples != Multiples::Exponent;
}

}  // namespace ridge
