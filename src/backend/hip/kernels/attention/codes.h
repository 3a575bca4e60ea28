#pragma once

// A run of a quantised cache (graph/kv_modes.h). It is cut into pieces of 32 numbers, each for one thread to expand,
// and arranged so that one shift and one mask turn a word into two adjacent f16.
//
//   A piece of keys is 32 numbers of one token; tokens count fastest. It has a word for each bit of a code, with the
//   even numbers' codes in their low halves and the odd numbers' in their high halves. At 3 bits, the three top bits
//   of the halves hold the last pair. Scales follow: an f16 for each piece at 8 bits, or else an f32 for each token.
//
//   Values are [pair of a quad][quad of numbers][token], two bytes each, and then [32 numbers][token] f16 scales. A
//   piece is one quad of eight tokens.
//
// Bytes are stored with 128 added.

#include "backend/hip/kernels/attention/layout.h"

namespace ridge::hip {

// Offsets and sizes are in words of 4 bytes.
struct CodedRun {
  uint pieces;  // as many as a slab has numbers
  uint key_bits;

  DEVICE uint key_scales() const { return pieces * key_bits; }
  DEVICE uint key_words() const { return key_scales() + (key_bits == 8 ? pieces / 2 : kRunTokens); }
  DEVICE uint value_scales() const { return pieces * 8; }
  DEVICE uint value_words() const { return value_scales() + pieces / 2; }

  // Neighbouring threads read neighbouring words, four at a time where a piece has that many.
  DEVICE uint key_word(uint piece, uint word) const {
    return key_bits % 4 == 0 ? (word / 4 * pieces + piece) * 4 + word % 4 : word * pieces + piece;
  }
};

// A code becomes a number by being masked into the mantissa of a constant. This takes the low byte of each half.
DEVICE uint expand_bytes(uint word, Half2 scale) {
  return bit_cast<uint>((bit_cast<Half2>((word & 0x00FF00FF) | 0x64006400) - Half(1024 + 128)) * scale);
}

// Eight numbers of one token.
DEVICE Uint4 expand_key_bytes(Uint2 words, Half2 scale) {
  Uint4 halves;
  UNROLL(i, 4) halves[i] = expand_bytes(words[i / 2] >> i % 2 * 8, scale);
  return halves;
}

// The first or the second number of eight tokens' pairs.
DEVICE Uint4 expand_value_bytes(Uint4 pairs, uint number, Uint4 scales) {
  Uint4 halves;
  UNROLL(i, 4) halves[i] = expand_bytes(pairs[i] >> number * 8, bit_cast<Half2>(uint{scales[i]}));
  return halves;
}

// The codes belong at the top of the mantissa of 2.
template <uint kBits>
DEVICE uint expand_levels(Uint4 words, uint pair, Half2 scale, Half2 bent) {
  constexpr uint kPlace = 10 - kBits, kPairsInWord = 16 / kBits;
  uint bits;
  if (kBits == 3 && pair == 15) {
    bits = (words.x >> 8 & 0x00800080) | (words.y >> 7 & 0x01000100) | (words.z >> 6 & 0x02000200);
  } else {
    const uint word = words[pair / kPairsInWord], place = pair % kPairsInWord * kBits;
    bits = (place < kPlace ? word << (kPlace - place) : word >> (place - kPlace)) & ((1 << kBits) - 1) * 0x10001
                                                                                        << kPlace;
  }
  const Half2 x = bit_cast<Half2>(bits | 0x40004000) - Half(3 - 1.0F / (1 << kBits));
  return bit_cast<uint>(x * fma(x * x, bent, scale));
}

}  // namespace ridge::hip
