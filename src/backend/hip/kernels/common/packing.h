#pragma once

// Decodes a block of 32 weights from the form that format/packing.h defines. Where a kernel's type is a constant, only
// the lines that it needs remain. Otherwise they are chosen by scalar branches, which take no vector instruction.

#include "backend/gpu/kernels/common/shader_type.h"
#include "backend/hip/kernels/common/prelude.h"

namespace ridge::hip {

// The optimiser would leave a call of gpu::shader_type in the kernel, and so not know the type.
struct KnownType {
  consteval KnownType(WeightType type) : word(gpu::shader_type(type)) {}

  uint word;
};

// A row of the table of types, as gpu::shader_type packs it.
struct Type {
  uint word;

  DEVICE bool is(KnownType type) const { return word == type.word; }
  DEVICE bool is_float() const { return field(0, 3) > uint(Coding::Trits); }
  DEVICE Coding coding() const { return Coding(field(0, 3)); }
  DEVICE uint packed_uints() const { return field(3, 4); }
  DEVICE uint centre() const { return 1U << field(7, 3) >> 1; }
  DEVICE uint index_bits() const { return field(10, 2); }
  DEVICE bool even_signs() const { return field(12, 1); }
  DEVICE bool halves_differ() const { return field(13, 1); }
  DEVICE uint multiple_bits() const { return field(14, 4); }
  DEVICE Multiples multiples() const { return Multiples(field(18, 2)); }
  DEVICE uint halvings() const { return field(20, 2); }
  DEVICE bool has_minimum() const { return field(22, 1); }
  DEVICE uint factor_halves() const { return field(23, 2) << field(22, 1); }
  DEVICE uint factor_shift() const { return field(25, 2); }  // two to this power of blocks share their factors
  DEVICE uint extra_bits() const { return word >> 27; }
  DEVICE bool has_offset() const { return has_minimum() || centre() != 0; }
  DEVICE bool has_header() const { return multiple_bits() == 8 && extra_bits() == 0; }
  DEVICE bool may_be_rotated() const { return has_minimum() && multiple_bits() == 0; }

  DEVICE uint field(uint first, uint bits) const { return word >> first & ((1U << bits) - 1); }
};

// A block as it lies in memory. Fields that a type lacks stay zero.
struct Block {
  Uint4 words[2];
  uint high[3];
  uint extra[2];
  uint extra_shift;  // where in those the block's bits start
  Uint2 factors;     // a scale, and perhaps a minimum
};

struct Codes {
  Uint4 low;   // weights 0 to 15, a signed byte each
  Uint4 high;  // weights 16 to 31

  DEVICE uint quad(uint i) const { return i < 4 ? low[i % 4] : high[i % 4]; }
};

// weight = scale * code - offset, for each half of a block.
struct Affine {
  Float2 scale;
  Float2 offset;
};

// The buffer that gpu::add_code_tables fills. It stays in global memory, where the caches hold it.
using CodeTables = Array<const uint>;

inline constexpr Uint4 kBytes{0, 8, 16, 24};
inline constexpr Uint4 kFour{0, 1, 2, 3};
inline constexpr uint kTableWords = 2048;

// In bits 25, 27, 29 and 31.
DEVICE uint parities(uint signs) {
  signs ^= signs << 16;
  signs ^= signs << 8;
  return (signs ^ signs << 1) & 0xAA000000;
}

DEVICE uint sign_word(Type type, const Block& block) {
  const uint second = block.high[1], third = block.high[2];
  return type.coding() == Coding::Octets ? second : third;
}

// With other bits above them.
DEVICE uint extra_of(Type type, const Block& block) {
  uint bits = type.extra_bits() == 0 ? 0 : block.extra[0] >> block.extra_shift;
  if ((type.extra_bits() & (type.extra_bits() - 1)) != 0) bits |= block.extra[1] << 1 << (31 - block.extra_shift);
  if (!type.even_signs()) return bits;
  uint hidden = parities(sign_word(type, block));
  hidden |= hidden << 1;
  return bits << 4 | (hidden >> 26 & 3) | (hidden >> 28 & 12);
}

DEVICE Uint4 look_up(CodeTables table, Uint4 at) { return {table[at.x], table[at.y], table[at.z], table[at.w]}; }

DEVICE Codes bit_codes(uint count, const Block& block) {
  if (count == 8) return {block.words[0], block.words[1]};
  Codes codes{};
  if (count >= 4) codes = {block.words[0] & 0x0F0F0F0F, block.words[0] >> 4 & 0x0F0F0F0F};
  const uint first = block.high[0], second = block.high[1], third = block.high[2];
  // A piece moves to bit `to` of each byte, by a rotation whose other bits are masked off.
  UNROLL(piece, 2) {
    const uint bits = 2 - piece;
    if ((count & bits) == 0) continue;
    const Uint4 source = bits == 2 ? Uint4{first, second, first, second} : Uint4(count == 3 ? third : first);
    const uint to = count == 1 ? 1 : count & ~(2 * bits - 1);
    const uint mask = kEachByte * (2 * bits - 1) << to;
    UNROLL(i, 4) {
      const uint from = i & ~(bits - 1);
      codes.low[i] |= __builtin_rotateright32(source[i], from - to) & mask;
      codes.high[i] |= source[i] >> (from + 4 - to) & mask;
    }
  }
  return codes;
}

// Of the low nibble of each byte.
DEVICE uint level_quad(Uint4 levels, uint nibbles) {
  const uint places = nibbles & 0x07070707;
  return choose_bytes(choose_bytes(levels.x, levels.y, places), choose_bytes(levels.z, levels.w, places),
                      (nibbles >> 1 & 0x04040404) | 0x03020100);
}

DEVICE Codes level_codes(CodeTables tables, Uint4 word) {
  const Uint4 levels = tables.as<const Uint4>()[256 / 4];
  Codes codes;
  UNROLL(i, 4) {
    codes.low[i] = level_quad(levels, word[i]);
    codes.high[i] = level_quad(levels, word[i] >> 4);
  }
  return codes;
}

// Computes kFp4Levels of format/packing.h for eight nibbles at once. A code is 16 plus its level: the level's low four
// bits, under the opposite of its sign.
DEVICE Codes fp4_codes(Uint4 word) {
  const Uint4 doubled = word << 1;
  const Uint4 stretched = (word ^ doubled) >> 3 & word & 0x11111111;
  const Uint4 mask = (stretched << 4) - stretched;
  const Uint4 levels = (mask & doubled & 0xCCCCCCCC) | (~mask & word);
  return {(levels & 0x0F0F0F0F) | (~doubled & 0x10101010), (levels >> 4 & 0x0F0F0F0F) | (~(word >> 3) & 0x10101010)};
}

// Four points of a grid: the bytes of `word`, each under so many bits of `extra`.
DEVICE Uint4 grid_indices(uint word, uint extra, uint bits) {
  return (Uint4(word) >> kBytes & 0xFF) | (Uint4(extra) >> kFour * bits & ((1U << bits) - 1)) << 8;
}

DEVICE Codes ternary_codes(Type type, CodeTables tables, const Block& block) {
  const uint extra = extra_of(type, block);
  const Uint4 points = look_up(tables.from(6 * kTableWords), grid_indices(block.high[0], extra, type.index_bits()));
  const Uint4 lowered = Uint4(extra) >> (kFour * uint(type.halves_differ()) + 12) & 1;
  const Uint4 base = 0x09090909 - lowered * 0x02020202;
  const Uint4 even = (points << 3 & 0x18181818) + base;
  const Uint4 odd = (points >> 1 & 0x18181818) + base;
  return {{even.x, odd.x, even.y, odd.y}, {even.z, odd.z, even.w, odd.w}};
}

DEVICE Codes grid_codes(Type type, CodeTables tables, const Block& block) {
  const bool octets = type.coding() == Coding::Octets;
  const uint extra = extra_of(type, block);
  const uint bits = type.index_bits();
  const CodeTables table = tables.from(((octets ? 1 : 4) + bits) * kTableWords);
  const Uint4 indices = grid_indices(block.high[0], extra, bits);
  const Uint4 first = look_up(table, indices);
  const Uint4 second =
      look_up(table, octets ? indices + (256U << bits) : grid_indices(block.high[1], extra >> 4 * bits, bits));
  Codes sizes{first, second};
  if (octets) sizes = {{first.x, second.x, first.y, second.y}, {first.z, second.z, first.w, second.w}};
  uint signs = sign_word(type, block);
  if (type.even_signs()) signs ^= parities(signs);
  const Uint4 low = Uint4(signs) >> kFour & kEachByte;
  const Uint4 high = Uint4(signs) >> (kFour + 4) & kEachByte;
  const uint flip = 2 * type.centre() - 1;
  return {(sizes.low ^ low * flip) + low, (sizes.high ^ high * flip) + high};
}

DEVICE Uint4 trit_pairs(Uint4 sources, Uint4 powers) { return (sources * powers & 0x00FF00FF) * 3; }

DEVICE Codes trit_codes(uint word, uint extra) {
  const Uint4 sources =
      Uint4{word, word >> 8, (extra & 0xFF) | extra >> 8 << 16, (extra >> 10 & 0xC0) | extra >> 18 << 22} & 0x00FF00FF;
  return {(trit_pairs(sources.xxxy, Uint4{1, 9, 81, 3}) >> 8 & 0x00030003) |
              (trit_pairs(sources.xxyy, Uint4{3, 27, 1, 9}) & 0x03000300),
          (trit_pairs(sources.yzzz, Uint4{27, 1, 9, 81}) >> 8 & 0x00030003) |
              (trit_pairs(sources.yzzw, Uint4{81, 3, 27, 1}) & 0x03000300)};
}

DEVICE Codes codes_of(Type type, CodeTables tables, const Block& block) {
  if (type.coding() == Coding::Bits) return bit_codes(type.packed_uints(), block);
  if (type.multiples() == Multiples::Exponent) return fp4_codes(block.words[0]);
  if (type.coding() == Coding::Levels) return level_codes(tables, block.words[0]);
  if (type.coding() == Coding::Trits) return trit_codes(block.high[0], extra_of(type, block));
  if (type.coding() == Coding::Ternary) return ternary_codes(type, tables, block);
  return grid_codes(type, tables, block);
}

// Of the scale for both halves, then of the minimum, from a unit's header.
DEVICE Float4 header_multiples(Type type, Uint4 header, uint place) {
  if (type.halves_differ()) {
    const Uint2 pair = place < 4 ? header.xy : header.zw;
    return unpack_bytes(((place & 2) == 0 ? pair.x : pair.y) >> place % 2 * 16).xyxy;
  }
  const Uint2 both = place < 4 ? header.yz & 0x3F3F3F3F
                               : (Uint2{header.w, header.w >> 4} & 0x0F0F0F0F) | (header.yz >> 2 & 0x30303030);
  return convert<Float2>(both >> place % 4 * 8 & 0xFF).xxyy;
}

// The same from extra bits. No type has a minimum and a single group there.
DEVICE Float4 extra_multiples(Type type, uint extra) {
  const uint bits = type.multiple_bits();
  uint first = (type.coding() == Coding::Quads ? 8 : 4) * type.index_bits();
  if (type.coding() == Coding::Ternary) first += type.halves_differ() ? 4 : 1;
  const Uint4 places = first + kFour * (type.halves_differ() ? bits : 0);
  if (type.multiples() == Multiples::Signed)
    return convert<Float2>(bit_cast<Int2>(Uint2(extra) << (32 - bits - places.xy)) >> int(32 - bits)).xyxy;
  const Uint4 fields = Uint4(extra) >> places & ((1U << bits) - 1);
  if (type.multiples() == Multiples::Exponent) return Float4(0.5F * bit_cast<float>(fields.x << 23));
  if (type.multiples() == Multiples::Plain) return convert<Float4>(fields);
  return convert<Float4>(2 * fields + 1) * bit_cast<float>((127 - type.halvings()) << 23);
}

// `place` counts the block within its unit.
DEVICE Affine affine_of(Type type, Uint4 header, const Block& block, uint place) {
  const uint stored = type.has_header() && type.has_minimum() ? header.x : block.factors.x;
  Float2 factors = type.factor_halves() == 0 ? Float2(1) : unpack_halves(stored);
  if (type.factor_halves() == 4) factors = bit_cast<Float2>(block.factors);
  Float4 both = factors.xxyy;
  if (type.has_header()) {
    both *= header_multiples(type, header, place);
  } else if (type.multiple_bits() > 0) {
    both *= extra_multiples(type, extra_of(type, block));
  }
  return {both.xy, type.has_minimum() ? both.zw : type.has_offset() ? float(type.centre()) * both.xy : Float2(0)};
}

}  // namespace ridge::hip
