#include "format/packing.h"

#include <algorithm>
#include <cstring>

namespace ridge {
namespace {

static_assert(std::endian::native == std::endian::little, "weights are read in place, and files are little-endian");

using Words = std::array<uint32_t, 8>;
using Quads = std::array<uint32_t, 8>;

uint32_t load(const uint8_t* bytes, size_t count = 4) {
  uint32_t value = 0;
  std::memcpy(&value, bytes, count);
  return value;
}

constexpr uint32_t field(uint32_t word, uint32_t first, uint32_t count) { return word >> first & ((1U << count) - 1); }

// `count` bits of each byte, from bit `first` up.
constexpr uint32_t of_each_byte(uint32_t word, uint32_t first, uint32_t count) {
  return word >> first & kEachByte * ((1U << count) - 1);
}

// The same, of 32 bytes.
Quads of_each_byte(const uint8_t* bytes, uint32_t first, uint32_t count) {
  Quads quads;
  for (uint32_t i = 0; i < 8; ++i) quads[i] = of_each_byte(load(bytes + 4 * i), first, count);
  return quads;
}

// Spreads four consecutive codes, starting at the lowest bit, over the four bytes of a word.
constexpr uint32_t quad_of(uint32_t codes, uint32_t bits) {
  const uint32_t pairs = field(codes, 0, 2 * bits) | field(codes, 2 * bits, 2 * bits) << 16;
  const uint32_t mask = ((1U << bits) - 1) * 0x00010001;
  return (pairs & mask) | (pairs >> bits & mask) << 8;
}

// The same, of 32 codes.
template <uint32_t kBits>
Quads consecutive(const uint8_t* bytes) {
  Quads quads;
  // With an odd number of bits, every second quad starts in the middle of a byte.
  for (uint32_t i = 0; i < 8; ++i)
    quads[i] = quad_of(load(bytes + i * kBits / 2, (kBits + 1) / 2) >> i * kBits % 2 * 4, kBits);
  return quads;
}

// Offloaded experts may be repacked at every use, so bits are moved a byte at a time, by tables.
constexpr std::array<uint32_t, 256> byte_table(uint32_t (*entry)(uint32_t)) {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) table[byte] = entry(byte);
  return table;
}

constexpr auto kPairsOfByte = byte_table([](uint32_t byte) { return quad_of(byte, 2); });
constexpr auto kBitsOfByte = byte_table([](uint32_t byte) { return quad_of(byte, 1) | quad_of(byte >> 4, 1) << 1; });
// The eighth bit becomes the parity of all.
constexpr auto kEvenBitsOfByte =
    byte_table([](uint32_t byte) { return kBitsOfByte[(byte & 127) | (std::popcount(byte) & 1) << 7]; });

// Builds the word of a one-bit piece (see packing.h) from 32 consecutive bits.
uint32_t bit_word(const uint8_t* bytes) {
  uint32_t word = 0;
  for (uint32_t i = 0; i < 4; ++i) word |= kBitsOfByte[bytes[i]] << 2 * i;
  return word;
}

// Writes the piece of a run's codes that starts at their bit kFirst, and at the word of that number.
template <uint32_t kBits, uint32_t kFirst = 0>
void put_piece(Words& words, const Quads& quads, uint32_t shift = 0) {
  for (uint32_t i = 0; i < kBits; ++i) {
    uint32_t word = 0;
    for (uint32_t bit = 0; bit < 8; bit += kBits) word |= of_each_byte(quads[bit + i], shift, kBits) << bit;
    words[kFirst + i] = word;
  }
}

// GGUF's 16 bytes, with weights 0 to 15 in their low halves and 16 to 31 in their high ones, are already such a piece.
void copy_nibbles(Words& words, const uint8_t* bytes) { std::memcpy(words.data(), bytes, 16); }

// Where one of a file's blocks goes.
struct Target {
  Words* words;
  uint32_t* extras;
  std::byte* factors;

  void copy_factors(const uint8_t* bytes, size_t count) const { std::memcpy(factors, bytes, count); }

  // For pairs of a scale and a minimum that is added.
  void copy_negating_minima(const uint8_t* bytes, size_t count, size_t factor_size) const {
    copy_factors(bytes, count);
    for (size_t end = 2 * factor_size; end <= count; end += 2 * factor_size) factors[end - 1] ^= std::byte{0x80};
  }
};

// f16 scale, 32 signed bytes.
void pack_q8_0(const uint8_t* block, Target to) {
  to.copy_factors(block, 2);
  std::memcpy(to.words, block + 2, 32);
}

// f16 scale, f16 minimum (Q4_1, Q5_1), 32 fifth bits (Q5_0, Q5_1), nibbles. IQ4_NL is as Q4_0.
template <uint32_t kBits, bool kMinimum>
void pack_legacy(const uint8_t* block, Target to) {
  constexpr size_t kFactorBytes = kMinimum ? 4 : 2;
  to.copy_negating_minima(block, kFactorBytes, 2);
  copy_nibbles(*to.words, block + kFactorBytes + (kBits == 5 ? 4 : 0));
  if constexpr (kBits == 5) (*to.words)[4] = bit_word(block + kFactorBytes);
}

constexpr auto kFp4IndicesOfByte = byte_table([](uint32_t byte) {
  // Twice the values of a float with a sign, two bits of exponent and one of mantissa.
  constexpr std::array<int8_t, 16> kStored{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  const auto index = [&](uint32_t nibble) {
    return std::ranges::find(kFp4Levels, kStored[nibble]) - kFp4Levels.begin();
  };
  return static_cast<uint32_t>(index(byte % 16) | index(byte / 16) << 4);
});

// An exponent, nibbles.
void pack_mxfp4(const uint8_t* block, Target to) {
  *to.extras = block[0];
  for (size_t i = 0; i < 4; ++i) {
    uint32_t word = 0;
    for (size_t byte = 0; byte < 4; ++byte) word |= kFp4IndicesOfByte[block[1 + 4 * i + byte]] << 8 * byte;
    (*to.words)[i] = word;
  }
}

// f16 scale, consecutive codes.
void pack_q1_0(const uint8_t* block, Target to) {
  to.copy_factors(block, 2);
  for (uint32_t run = 0; run < 4; ++run) to.words[run][0] = bit_word(block + 2 + 4 * run);
}

// The same.
void pack_q2_0(const uint8_t* block, Target to) {
  to.copy_factors(block, 2);
  for (uint32_t i = 0; i < 4; ++i) {
    uint32_t word = 0;
    for (uint32_t quad = 0; quad < 8; quad += 2) word |= kPairsOfByte[block[2 + i / 2 * 8 + i % 2 + quad]] << quad;
    to.words[i / 2][i % 2] = word;
  }
}

// Eight bytes of scales and minima, consecutive codes.
template <uint32_t kBits, uint32_t kRuns, size_t kFactorSize>
void pack_hfq(const uint8_t* block, Target to) {
  to.copy_negating_minima(block, 8, kFactorSize);
  for (uint32_t run = 0; run < kRuns; ++run) {
    const Quads quads = consecutive<kBits>(block + 8 + run * 4 * kBits);
    constexpr uint32_t kLow = std::bit_floor(kBits);
    put_piece<kLow>(to.words[run], quads);
    if constexpr (kBits > kLow) put_piece<kBits - kLow, kLow>(to.words[run], quads, kLow);
  }
}

// Of 64 bytes in which four runs share 32, two bits each.
Quads bit_pairs(const uint8_t* bytes, uint32_t run) { return of_each_byte(bytes + run / 4 * 32, run % 4 * 2, 2); }

// For every 16 weights a byte with both multiples, bit pairs, f16 scale, f16 minimum.
void pack_q2_k(const uint8_t* block, Target to) {
  to.copy_factors(block + 80, 4);
  for (uint32_t run = 0; run < 8; ++run) {
    put_piece<2>(to.words[run], bit_pairs(block + 16, run));
    const uint32_t both = load(block + 2 * run, 2);
    to.extras[run] = (both & 0xF00F) | (both >> 4 & 0xF0) | (both & 0xF0) << 4;
  }
}

// 32 bytes of third bits (bit r serves run r), bit pairs, the low four bits and the high two of sixteen multiples
// (each 32 too high), f16 scale.
void pack_q3_k(const uint8_t* block, Target to) {
  to.copy_factors(block + 108, 2);
  const auto multiple = [&](uint32_t group) {
    return (field(block[96 + group % 8], group / 8 * 4, 4) | field(block[104 + group % 4], group / 4 * 2, 2) << 4) ^ 32;
  };
  for (uint32_t run = 0; run < 8; ++run) {
    put_piece<2>(to.words[run], bit_pairs(block + 32, run));
    put_piece<1, 2>(to.words[run], of_each_byte(block, run, 1));
    to.extras[run] = multiple(2 * run) | multiple(2 * run + 1) << 6;
  }
}

// f16 scale, f16 minimum, 12 bytes with a 6-bit multiple of each for every run, 32 bytes of fifth bits (Q5_K only; bit
// r serves run r), then 128 bytes in which runs 2n and 2n + 1 are the low and high halves of the same 32.
template <uint32_t kBits>
void pack_q45_k(const uint8_t* block, Target to) {
  to.copy_factors(block, 4);
  const uint8_t* packed = block + 4;
  for (uint32_t run = 0; run < 4; ++run) {
    // The last four runs' multiples borrow the two spare bits of the first four's bytes.
    const uint32_t first = packed[run] | packed[run + 4] << 8;
    to.extras[run] = first & 0x3F3F;
    to.extras[run + 4] = (packed[run + 8] & 15) | packed[run + 8] >> 4 << 8 | (first >> 2 & 0x3030);
  }
  for (uint32_t run = 0; run < 8; ++run) {
    put_piece<4>(to.words[run], of_each_byte(block + (kBits == 5 ? 48 : 16) + run / 2 * 32, run % 2 * 4, 4));
    if constexpr (kBits == 5) put_piece<1, 4>(to.words[run], of_each_byte(block + 16, run, 1));
  }
}

// 128 bytes of low four bits, of which four runs share 64; bit pairs; a multiple for every 16 weights; f16 scale.
void pack_q6_k(const uint8_t* block, Target to) {
  to.copy_factors(block + 208, 2);
  for (uint32_t run = 0; run < 8; ++run) {
    put_piece<4>(to.words[run], of_each_byte(block + run / 4 * 64 + run % 2 * 32, run % 4 / 2 * 4, 4));
    put_piece<2, 4>(to.words[run], bit_pairs(block + 128, run));
    to.extras[run] = load(block + 192 + 2 * run, 2);
  }
}

// Bit pairs, f16 scale.
void pack_tq2_0(const uint8_t* block, Target to) {
  to.copy_factors(block + 64, 2);
  for (uint32_t run = 0; run < 8; ++run) put_piece<2>(to.words[run], bit_pairs(block, run));
}

// Bytes of base-3 digits, in sets of 32, 16 and 4 that give all their first digits, then their second; f16 scale.
void pack_tq1_0(const uint8_t* block, Target to) {
  to.copy_factors(block + 52, 2);
  std::array<uint8_t, kUnitWeights> digits;
  uint8_t* next = digits.data();
  for (const uint32_t count : {32U, 16U, 4U}) {
    for (uint32_t power = 1; power <= (count == 4 ? 27U : 81U); power *= 3) {
      for (uint32_t i = 0; i < count; ++i) *next++ = (block[i] * power & 255) * 3 >> 8;
    }
    block += count;
  }
  for (uint32_t run = 0; run < 8; ++run) {
    const auto byte = [&](uint32_t first_pair, uint32_t side) {
      uint32_t number = 0;
      for (uint32_t pair = first_pair; pair < first_pair + 5; ++pair) {
        number = number * 3 + digits[run * 32 + pair / 2 * 4 + pair % 2 + 2 * side];
      }
      return (number * 256 + 242) / 243;
    };
    const auto top_bits = [&](uint32_t side) { return (digits[run * 32 + 29 + 2 * side] * 3U + 1) / 2; };
    to.words[run][0] = byte(0, 0) | byte(5, 0) << 8 | byte(0, 1) << 16 | byte(5, 1) << 24;
    to.extras[run] = byte(10, 0) | byte(10, 1) << 8 | top_bits(0) << 16 | top_bits(1) << 18;
  }
}

// f16 scale, the high two bits and the low four of eight multiples (each 32 too high), nibbles.
void pack_iq4_xs(const uint8_t* block, Target to) {
  to.copy_factors(block, 2);
  for (uint32_t run = 0; run < 8; ++run) {
    copy_nibbles(to.words[run], block + 8 + 16 * run);
    to.extras[run] = (field(load(block + 4), 4 * run, 4) | field(load(block + 2, 2), 2 * run, 2) << 4) ^ 32;
  }
}

// Builds a sign word from four groups of seven signs, which have four extra bits above them.
uint32_t even_sign_word(uint32_t bits) {
  uint32_t word = 0;
  for (uint32_t i = 0; i < 4; ++i)
    word |= kEvenBitsOfByte[field(bits, 7 * i, 7) | field(bits, 28 + i, 1) << 7] << 2 * i;
  return word;
}

// f16 scale; for each run four indices, then a word of signs with the multiple on top.
void pack_iq2_xxs(const uint8_t* block, Target to) {
  to.copy_factors(block, 2);
  for (uint32_t run = 0; run < 8; ++run) {
    to.words[run][0] = load(block + 2 + 8 * run);
    to.words[run][1] = even_sign_word(load(block + 6 + 8 * run));
  }
}

// f16 scale; for every eight weights an index of nine bits and seven signs; a multiple for every 16.
void pack_iq2_xs(const uint8_t* block, Target to) {
  to.copy_factors(block, 2);
  for (uint32_t run = 0; run < 8; ++run) {
    uint32_t indices = 0;
    uint32_t signs = 0;
    for (uint32_t i = 0; i < 4; ++i) {
      const uint32_t entry = load(block + 2 + 8 * run + 2 * i, 2);
      indices |= field(entry, 0, 8) << 8 * i;
      signs |= field(entry, 9, 7) << 7 * i | field(entry, 8, 1) << (28 + i);
    }
    to.words[run][0] = indices;
    to.words[run][1] = even_sign_word(signs);
    to.extras[run] = block[66 + run];
  }
}

// f16 scale, the indices' low bytes, signs, the indices' high two bits, a multiple for every 16 weights.
void pack_iq2_s(const uint8_t* block, Target to) {
  to.copy_factors(block, 2);
  for (uint32_t run = 0; run < 8; ++run) {
    to.words[run][0] = load(block + 2 + 4 * run);
    to.words[run][1] = bit_word(block + 34 + 4 * run);
    to.extras[run] = block[66 + run] | block[74 + run] << 8;
  }
}

// f16 scale, indices, and for each run a word of signs with the multiple on top.
void pack_iq3_xxs(const uint8_t* block, Target to) {
  to.copy_factors(block, 2);
  for (uint32_t run = 0; run < 8; ++run) {
    std::memcpy(&to.words[run], block + 2 + 8 * run, 8);
    to.words[run][2] = even_sign_word(load(block + 66 + 4 * run));
  }
}

// f16 scale, the indices' low bytes, their ninth bits, signs, multiples.
void pack_iq3_s(const uint8_t* block, Target to) {
  to.copy_factors(block, 2);
  for (uint32_t run = 0; run < 8; ++run) {
    std::memcpy(&to.words[run], block + 2 + 8 * run, 8);
    to.words[run][2] = bit_word(block + 74 + 4 * run);
    to.extras[run] = block[66 + run] | field(load(block + 106), 4 * run, 4) << 8;
  }
}

// f16 scale, the indices' low bytes; for each run their high three bits, the multiple, and the sign of what is added.
void pack_iq1_s(const uint8_t* block, Target to) {
  to.copy_factors(block, 2);
  for (uint32_t run = 0; run < 8; ++run) {
    to.words[run][0] = load(block + 2 + 4 * run);
    const uint32_t rest = load(block + 34 + 2 * run, 2);
    to.extras[run] = field(rest, 0, 12) | field(rest, 15, 1) << 12 | field(rest, 12, 3) << 13;
  }
}

// The indices' low bytes; for each index its high three bits and the sign of what is added; four times 16 bits, each
// with the multiples of four groups and, on top, four bits of the f16 scale.
void pack_iq1_m(const uint8_t* block, Target to) {
  const std::array<uint8_t, 2> scale{static_cast<uint8_t>(block[49] >> 4 | (block[51] & 0xF0)),
                                     static_cast<uint8_t>(block[53] >> 4 | (block[55] & 0xF0))};
  to.copy_factors(scale.data(), 2);
  for (uint32_t run = 0; run < 8; ++run) {
    to.words[run][0] = load(block + 4 * run);
    const uint32_t rest = load(block + 32 + 2 * run, 2);
    uint32_t extra = field(load(block + 48 + run / 2 * 2, 2), run % 2 * 6, 6) << 16;
    for (uint32_t i = 0; i < 4; ++i) extra |= field(rest, 4 * i, 3) << 3 * i | field(rest, 4 * i + 3, 1) << (12 + i);
    to.extras[run] = extra;
  }
}

template <WeightType kType, void (*kPackBlock)(const uint8_t*, Target)>
void pack_unit(const std::byte* blocks, uint32_t runs, PackedUnit& unit) {
  constexpr Packing kPacking = packing_of(kType);
  static const WeightTypeInfo kFile = info(kType);
  unit.extras = {};
  for (uint32_t run = 0; run < runs; run += kFile.block_weights / kRunWeights, blocks += kFile.block_bytes) {
    kPackBlock(
        reinterpret_cast<const uint8_t*>(blocks),
        {&unit.words[run], &unit.extras[run], &unit.factors[run / kPacking.factor_runs * kPacking.factor_bytes()]});
  }
}

}  // namespace

Packer packer_of(WeightType type) {
  using enum WeightType;
  // clang-format off
  switch (type) {
    case Q1_0: return pack_unit<Q1_0, pack_q1_0>;
    case Q2_0: return pack_unit<Q2_0, pack_q2_0>;
    case Q4_0:
    case IQ4_NL: return pack_unit<Q4_0, pack_legacy<4, false>>;
    case Q4_1: return pack_unit<Q4_1, pack_legacy<4, true>>;
    case Q5_0: return pack_unit<Q5_0, pack_legacy<5, false>>;
    case Q5_1: return pack_unit<Q5_1, pack_legacy<5, true>>;
    case Q8_0: return pack_unit<Q8_0, pack_q8_0>;
    case Q2_K: return pack_unit<Q2_K, pack_q2_k>;
    case Q3_K: return pack_unit<Q3_K, pack_q3_k>;
    case Q4_K: return pack_unit<Q4_K, pack_q45_k<4>>;
    case Q5_K: return pack_unit<Q5_K, pack_q45_k<5>>;
    case Q6_K: return pack_unit<Q6_K, pack_q6_k>;
    case TQ1_0: return pack_unit<TQ1_0, pack_tq1_0>;
    case TQ2_0: return pack_unit<TQ2_0, pack_tq2_0>;
    case IQ1_S: return pack_unit<IQ1_S, pack_iq1_s>;
    case IQ1_M: return pack_unit<IQ1_M, pack_iq1_m>;
    case IQ2_XXS: return pack_unit<IQ2_XXS, pack_iq2_xxs>;
    case IQ2_XS: return pack_unit<IQ2_XS, pack_iq2_xs>;
    case IQ2_S: return pack_unit<IQ2_S, pack_iq2_s>;
    case IQ3_XXS: return pack_unit<IQ3_XXS, pack_iq3_xxs>;
    case IQ3_S: return pack_unit<IQ3_S, pack_iq3_s>;
    case IQ4_XS: return pack_unit<IQ4_XS, pack_iq4_xs>;
    case MXFP4: return pack_unit<MXFP4, pack_mxfp4>;
    case HFQ4_G256:
    case MQ4: return pack_unit<MQ4, pack_hfq<4, 8, 4>>;
    case HFQ4_G128: return pack_unit<HFQ4_G128, pack_hfq<4, 4, 4>>;
    case MQ3_V2: return pack_unit<MQ3_V2, pack_hfq<3, 8, 2>>;
    case MQ4_V2: return pack_unit<MQ4_V2, pack_hfq<4, 8, 2>>;
    case MQ5_V2: return pack_unit<MQ5_V2, pack_hfq<5, 8, 2>>;
    case MQ6_V2: return pack_unit<MQ6_V2, pack_hfq<6, 8, 2>>;
    case HFQ6:
    case MQ6: return pack_unit<MQ6, pack_hfq<6, 8, 4>>;
    case F32:
    case F16:
    case BF16: break;
  }
  // clang-format on
  return nullptr;
}

}  // namespace ridge
