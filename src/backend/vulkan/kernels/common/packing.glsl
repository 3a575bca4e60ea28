// Decodes a block of 32 weights from the form that format/packing.h defines. A `type` is a row of the table there, as
// shader_type() packs it into a word. It is always a constant, so a pipeline keeps only the lines that its types need.

const uint BITS = 0, LEVELS = 1, OCTETS = 2, QUADS = 3, TERNARY = 4, TRITS = 5, FLOATS = 6;
const uint F32 = FLOATS, F16 = FLOATS + 8, BF16 = FLOATS + 16;
const uint PLAIN = 0, SIGNED = 1, ODD = 2, EXPONENT = 3;

// Macros, because the table's size must be a constant expression.
#define coding(type) ((type) & 7)
#define packed_uints(type) (((type) >> 3) & 15)
#define centre(type) ((1u << (((type) >> 7) & 7)) >> 1)
#define index_bits(type) (((type) >> 10) & 3)
#define even_signs(type) (((type) & 0x1000) != 0)
#define halves_differ(type) (((type) & 0x2000) != 0)
#define multiple_bits(type) (((type) >> 14) & 15)
#define multiples(type) (((type) >> 18) & 3)
#define halvings(type) (((type) >> 20) & 3)
#define has_minimum(type) (((type) & 0x400000) != 0)
#define factor_halves(type) ((((type) >> 23) & 3) << (((type) >> 22) & 1))
#define factor_blocks(type) (1u << (((type) >> 25) & 3))
#define extra_bits(type) ((type) >> 27)
#define is_float(type) (coding(type) == FLOATS)
#define has_offset(type) (((type) & 0x400380) != 0)
#define has_header(type) (((type) & 0xF803C000) == 8 << 14)
#define is_fp4(type) (multiples(type) == EXPONENT)
#define table_size(type)                        \
  (coding(type) - LEVELS > TERNARY - LEVELS ? 0 \
   : is_fp4(type)                           ? 0 \
                                            : (coding(type) == OCTETS ? 512u : 256u) << index_bits(type))

// Each type's table is in shared memory once, where code_tables.glsl puts it.
const uint TABLE_0 = table_size(TYPE_0);
const uint TABLE_1 = TYPE_1 == TYPE_0 ? 0 : table_size(TYPE_1);
const uint TABLE_2 = TYPE_2 == TYPE_0 ? 0 : TYPE_2 == TYPE_1 ? 0 : table_size(TYPE_2);
const uint TABLE_3 = TYPE_3 == TYPE_0 ? 0 : TYPE_3 == TYPE_1 ? 0 : TYPE_3 == TYPE_2 ? 0 : table_size(TYPE_3);
const uint ALL_TABLES = TABLE_0 + TABLE_1 + TABLE_2 + TABLE_3;
shared uint code_tables[ALL_TABLES == 0 ? 1 : ALL_TABLES];

#define table_start(type) \
  ((type) == TYPE_0 ? 0 : (type) == TYPE_1 ? TABLE_0 : (type) == TYPE_2 ? TABLE_0 + TABLE_1 : ALL_TABLES - TABLE_3)

// A scale, and perhaps a minimum. Fields that a type lacks are never touched, and cost nothing.
struct Factors {
  float16_t lone;
  uvec2 pair;
};

// What a unit's blocks share.
struct Header {
  uvec4 bits;
  Factors factors;
};

struct Block {
  uvec4 words[8];
  uvec3 high;
  uvec3 extra;  // two words, and where in the first the block's bits start
  Factors factors;
};

// In bits 25, 27, 29 and 31.
uint parities(uint signs) {
  signs ^= signs << 16;
  signs ^= signs << 8;
  return (signs ^ (signs << 1)) & 0xAA000000;
}

uint sign_word(uint type, Block block) { return coding(type) == OCTETS ? block.high.y : block.high.z; }

// With other bits above them.
uint extra_of(uint type, Block block) {
  uint bits = extra_bits(type) == 0 ? 0 : block.extra.x >> block.extra.z;
  if (extra_bits(type) > 0 && (extra_bits(type) & (extra_bits(type) - 1)) != 0)
    bits |= block.extra.y << 1 << (31 - block.extra.z);
  if (!even_signs(type)) return bits;
  uint hidden = parities(sign_word(type, block));
  hidden |= hidden << 1;
  return (bits << 4) | ((hidden >> 26) & 3) | ((hidden >> 28) & 12);
}

// Codes are handled as vectors of four quads, because that keeps the shaders short.
struct Codes {
  uvec4 low;   // weights 0 to 15, a signed byte each
  uvec4 high;  // weights 16 to 31
};

const uvec4 BYTES = uvec4(0, 8, 16, 24), FOUR = uvec4(0, 1, 2, 3);

uvec4 look_up(uint start, uvec4 indices) {
  uvec4 at = start + indices;
  return uvec4(code_tables[at.x], code_tables[at.y], code_tables[at.z], code_tables[at.w]);
}

Codes bit_codes(uint count, Block block) {
  if (count == 8) return Codes(block.words[0], block.words[1]);
  Codes codes = Codes(uvec4(0), uvec4(0));
  if (count >= 4) codes = Codes(block.words[0] & 0x0F0F0F0F, (block.words[0] >> 4) & 0x0F0F0F0F);
  // A piece moves to bit `to` of each byte. One of the two shifts is always by 0.
  UNROLL(piece, 2) {
    uint bits = 2 - piece;
    if ((count & bits) == 0) continue;
    uvec4 source = bits == 2 ? block.high.xyxy : uvec4(count == 3 ? block.high.z : block.high.x);
    uvec4 from = FOUR & ~(bits - 1);
    uint to = count == 1 ? 1 : count & ~(2 * bits - 1);
    uint mask = (0x01010101 * (2 * bits - 1)) << to;
    codes.low |= source >> (max(from, to) - to) << (to - min(from, to)) & mask;
    codes.high |= source >> (from + 4 - to) & mask;
  }
  return codes;
}

Codes level_codes(uint table, uvec4 word) {
  uvec4 first = look_up(table, word & 0xFF) | look_up(table, (word >> 8) & 0xFF) << 8;
  uvec4 last = look_up(table, (word >> 16) & 0xFF) | look_up(table, word >> 24) << 8;
  return Codes((first & 0xFFFF) | last << 16, first >> 16 | (last & 0xFFFF0000));
}

// Computes kFp4Levels of format/packing.h for eight nibbles at once. A code is 16 plus its level: the level's low four
// bits, under the opposite of its sign.
Codes fp4_codes(uvec4 word) {
  uvec4 doubled = word << 1;
  uvec4 stretched = ((word ^ doubled) >> 3) & word & 0x11111111;
  uvec4 mask = (stretched << 4) - stretched;
  uvec4 levels = (mask & doubled & 0xCCCCCCCC) | (~mask & word);
  uvec4 low = (levels & 0x0F0F0F0F) | (~doubled & 0x10101010);
  return Codes(low, ((levels >> 4) & 0x0F0F0F0F) | (~(word >> 3) & 0x10101010));
}

Codes grid_codes(uint type, uint table, Block block) {
  uint extra = extra_of(type, block);
  uint bits = index_bits(type);
  uvec4 indices = ((block.high.xxxx >> BYTES) & 0xFF) | ((uvec4(extra) >> FOUR * bits) & ((1 << bits) - 1)) << 8;
  uvec4 first = look_up(table, indices);
  if (coding(type) == TERNARY) {
    uvec4 lowered = (uvec4(extra) >> (halves_differ(type) ? FOUR + 12 : uvec4(12))) & 1;
    uvec4 base = 0x09090909 - lowered * 0x02020202;
    uvec4 even = ((first << 3) & 0x18181818) + base;
    uvec4 odd = ((first >> 1) & 0x18181818) + base;
    return Codes(uvec4(even.x, odd.x, even.y, odd.y), uvec4(even.z, odd.z, even.w, odd.w));
  }
  uvec4 second =
      look_up(table, coding(type) == OCTETS ? indices + (256 << bits)
                                            : ((block.high.yyyy >> BYTES) & 0xFF) |
                                                  ((uvec4(extra) >> (FOUR + 4) * bits) & ((1 << bits) - 1)) << 8);
  Codes sizes = Codes(first, second);
  if (coding(type) == OCTETS) {
    sizes = Codes(uvec4(first.x, second.x, first.y, second.y), uvec4(first.z, second.z, first.w, second.w));
  }
  uint signs = sign_word(type, block);
  if (even_signs(type)) signs ^= parities(signs);
  uvec4 low = (uvec4(signs) >> FOUR) & 0x01010101;
  uvec4 high = (uvec4(signs) >> (FOUR + 4)) & 0x01010101;
  uint flip = 2 * centre(type) - 1;
  return Codes((sizes.low ^ low * flip) + low, (sizes.high ^ high * flip) + high);
}

uvec4 trit_pairs(uvec4 sources, uvec4 powers) { return ((sources * powers) & 0x00FF00FF) * 3; }

Codes trit_codes(uint word, uint extra) {
  uvec4 sources =
      uvec4(word, word >> 8, (extra & 0xFF) | (extra >> 8) << 16, ((extra >> 10) & 0xC0) | (extra >> 18) << 22);
  sources &= 0x00FF00FF;
  return Codes(((trit_pairs(sources.xxxy, uvec4(1, 9, 81, 3)) >> 8) & 0x00030003) |
                   (trit_pairs(sources.xxyy, uvec4(3, 27, 1, 9)) & 0x03000300),
               ((trit_pairs(sources.yzzz, uvec4(27, 1, 9, 81)) >> 8) & 0x00030003) |
                   (trit_pairs(sources.yzzw, uvec4(81, 3, 27, 1)) & 0x03000300));
}

Codes codes(uint type, Block block) {
  if (coding(type) == BITS) return bit_codes(packed_uints(type), block);
  if (coding(type) == TRITS) return trit_codes(block.high.x, extra_of(type, block));
  if (is_fp4(type)) return fp4_codes(block.words[0]);
  uint table = table_start(type);
  if (coding(type) == LEVELS) return level_codes(table, block.words[0]);
  return grid_codes(type, table, block);
}

uint quad_of(Codes codes, uint i) { return i < 4 ? codes.low[i % 4] : codes.high[i % 4]; }

// weight = scale * code - offset, for each half of a block.
struct Affine {
  vec2 scale;
  vec2 offset;
};

// Of the scale for both halves, then of the minimum, from a header.
vec4 header_multiples(uint type, uvec4 bits, uint place) {
  if (halves_differ(type)) {
    uvec2 pair = place < 4 ? bits.xy : bits.zw;
    int word = int((place & 2) == 0 ? pair.x : pair.y);
    int first_bit = int(place % 2 * 16);
    return vec2(bitfieldExtract(word, first_bit, 8), bitfieldExtract(word, first_bit + 8, 8)).xyxy;
  }
  uvec2 both =
      place < 4 ? bits.yz & 0x3F3F3F3F : (uvec2(bits.w, bits.w >> 4) & 0x0F0F0F0F) | ((bits.yz >> 2) & 0x30303030);
  return vec2((both >> (place % 4 * 8)) & 0xFF).xxyy;
}

// The same from extra bits. No type has a minimum and a single group there.
vec4 extra_multiples(uint type, uint extra) {
  uint bits = multiple_bits(type);
  uint first = (coding(type) == QUADS ? 8 : 4) * index_bits(type);
  if (coding(type) == TERNARY) first += halves_differ(type) ? 4 : 1;
  uvec4 places = first + (halves_differ(type) ? FOUR * bits : uvec4(0));
  if (multiples(type) == SIGNED) return vec2(ivec2(uvec2(extra) << (32 - bits - places.xy)) >> (32 - bits)).xyxy;
  uvec4 fields = (uvec4(extra) >> places) & ((1 << bits) - 1);
  if (multiples(type) == EXPONENT) return vec4(0.5 * uintBitsToFloat(fields.x << 23));
  return multiples(type) == ODD ? vec4(2 * fields + 1) * (1.0 / (1 << halvings(type))) : vec4(fields);
}

// `place` counts the block within its unit.
Affine affine(uint type, Header header, Block block, uint place) {
  Factors stored = block.factors;
  if (factor_blocks(type) == 8) stored = header.factors;
  if (has_header(type)) stored.pair.x = header.bits.x;
  vec2 factors = vec2(1);
  if (factor_halves(type) == 1) factors.x = stored.lone;
  if (factor_halves(type) == 2) factors = unpackHalf2x16(stored.pair.x);
  if (factor_halves(type) == 4) factors = uintBitsToFloat(stored.pair);
  vec4 both = factors.xxyy;
  if (has_header(type)) {
    both *= header_multiples(type, header.bits, place);
  } else if (multiple_bits(type) > 0) {
    both *= extra_multiples(type, extra_of(type, block));
  }
  return Affine(both.xy, has_minimum(type) ? both.zw : has_offset(type) ? centre(type) * both.xy : vec2(0));
}
