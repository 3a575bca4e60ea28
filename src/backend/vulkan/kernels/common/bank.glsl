// Reads weights in the layout that tile_layout.h describes. With packing.glsl, this is the only shader code that knows
// a weight type. A kernel that decodes weights first calls load_code_tables() of code_tables.glsl.

const uint BLOCKS = (COLUMNS + 31) / 32;
const uint UNITS = (BLOCKS + 7) / 8;

#include "common/packing.glsl"

BUFFER_AS(bank, uvec4, bank_words);
BUFFER_AS(bank, uint, bank_uints);
BUFFER_AS(bank, float16_t, bank_halves);

struct WeightRow {
  uint type;
  uint tile_word;
  uint row;  // within the tile
};

// Runs `statement` with `weights` naming a row of a tile. Each segment gets its own copy, so the type is a constant.
#define IN_SEGMENT(segment, type, bank, tile, row, statement)                                                      \
  {                                                                                                                \
    WeightRow weights =                                                                                            \
        WeightRow(type, bank.first_word[segment] + ((tile) - bank.first_tile[segment]) * tile_words(type), (row)); \
    statement;                                                                                                     \
  }
// clang-format off
#define WITH_WEIGHTS(bank, tile, row, statement)                                                               \
  if (TYPE_1 == NO_TYPE || (tile) < bank.first_tile[1]) IN_SEGMENT(0, TYPE_0, bank, tile, row, statement)      \
  else if (TYPE_2 == NO_TYPE || (tile) < bank.first_tile[2]) IN_SEGMENT(1, TYPE_1, bank, tile, row, statement) \
  else if (TYPE_3 == NO_TYPE || (tile) < bank.first_tile[3]) IN_SEGMENT(2, TYPE_2, bank, tile, row, statement) \
  else IN_SEGMENT(3, TYPE_3, bank, tile, row, statement)
// clang-format on

uint code_words(uint type) { return type == F32 ? 8 : is_float(type) ? 4 : packed_uints(type) / 4; }
uint high_uints(uint type) { return is_float(type) ? 0 : packed_uints(type) % 4; }
uint stored_halves(uint type) { return has_header(type) && has_minimum(type) ? 0 : factor_halves(type); }

// In words from the start of a tile.
uint high_plane(uint type) { return BLOCKS * code_words(type) * 32; }
uint extra_plane(uint type) { return high_plane(type) + BLOCKS * high_uints(type) * 8; }
uint factor_plane(uint type) {
  return extra_plane(type) + (has_header(type) ? UNITS * 32 : (BLOCKS * extra_bits(type) + 31) / 32 * 8);
}
uint tile_words(uint type) { return factor_plane(type) + BLOCKS / factor_blocks(type) * stored_halves(type) * 4; }

void fetch_factors(WeightRow w, uint index, inout Factors factors) {
  uint plane = w.tile_word + factor_plane(w.type);
  uint halves = stored_halves(w.type);
  if (halves == 1) factors.lone = bank_halves[plane * 8 + index * 32 + w.row];
  if (halves >= 2) factors.pair.x = bank_uints[plane * 4 + index * halves * 16 + w.row];
  if (halves == 4) factors.pair.y = bank_uints[plane * 4 + index * 64 + 32 + w.row];
}

void fetch_header(WeightRow w, uint unit, inout Header header) {
  if (has_header(w.type)) header.bits = bank_words[w.tile_word + extra_plane(w.type) + unit * 32 + w.row];
  if (factor_blocks(w.type) == 8) fetch_factors(w, unit, header.factors);
}

// Past the row's end, this repeats the last block.
void fetch_block(WeightRow w, uint index, inout Block block) {
  if (BLOCKS % 8 != 0) index = min(index, BLOCKS - 1);
  uint words = code_words(w.type);
  uint first = w.tile_word + index * words * 32 + w.row;
  UNROLL(i, 8)
    if (i < words) block.words[i] = bank_words[first + i * 32];
  uint high = (w.tile_word + high_plane(w.type)) * 4 + index * high_uints(w.type) * 32 + w.row;
  UNROLL(i, 3)
    if (i < high_uints(w.type)) block.high[i] = bank_uints[high + i * 32];
  if (extra_bits(w.type) > 0) {
    uint plane = (w.tile_word + extra_plane(w.type)) * 4 + w.row;
    uint bit = index * extra_bits(w.type);
    block.extra =
        uvec3(bank_uints[plane + (bit & ~31)], bank_uints[plane + ((bit + extra_bits(w.type) - 1) & ~31)], bit % 32);
  }
  if (factor_blocks(w.type) < 8) fetch_factors(w, index / factor_blocks(w.type), block.factors);
}

// Weights 4i to 4i + 3 of a float type.
vec4 float_quad(uint type, Block block, uint i) {
  if (type == F32) return uintBitsToFloat(block.words[i]);
  uvec2 pair = i % 2 == 0 ? block.words[i / 2].xy : block.words[i / 2].zw;
  if (type == F16) return unpack_halves(pair);
  return uintBitsToFloat(uvec4(pair.x << 16, pair.x & 0xFFFF0000, pair.y << 16, pair.y & 0xFFFF0000));
}

// A quad of codes. Set under 1024's exponent, a byte needs no conversion. Only the types without an offset have
// negative codes.
vec4 code_quad(uint type, uint quad) {
  uvec2 bits = uvec2(quad, quad >> 8) & 0x00FF00FF ^ (has_offset(type) ? 0x64006400 : 0x64806480);
  precise f16vec4 halves = as_halves(bits) - float16_t(has_offset(type) ? 1024 : 1024 + 128);
  return vec4(halves.xzyw);
}

// A block's codes and what makes weights of them. A float type has neither.
struct Unpacked {
  Codes codes;
  Affine map;
};

Unpacked unpack(uint type, Header header, Block block, uint place) {
  if (is_float(type)) return Unpacked(Codes(uvec4(0), uvec4(0)), Affine(vec2(1), vec2(0)));
  return Unpacked(codes(type, block), affine(type, header, block, place));
}

// Weights 4i to 4i + 3 of a float type; otherwise their codes.
vec4 unscaled(uint type, Block block, Codes quads, uint i) {
  return is_float(type) ? float_quad(type, block, i) : code_quad(type, quad_of(quads, i));
}

void weights_of(uint type, Block block, Unpacked unpacked, out vec4 values[8]) {
  UNROLL(i, 8) {
    values[i] = unscaled(type, block, unpacked.codes, i);
    if (!is_float(type)) values[i] = fma(values[i], vec4(unpacked.map.scale[i / 4]), vec4(-unpacked.map.offset[i / 4]));
  }
}

void decode_block(uint type, Header header, Block block, uint place, out vec4 values[8]) {
  weights_of(type, block, unpack(type, header, block, place), values);
}

// A block on its way to f16: weight = (code - middle) * scale + shift, for each half of the block. Counting codes from
// their middle keeps f16's rounding errors small.
struct HalfCodes {
  Codes codes;
  f16vec2 scale;
  f16vec2 shift;
};

uint middle_code(uint type) { return has_minimum(type) ? 1 << (packed_uints(type) - 1) : centre(type); }

// Codes of four bits are not spread over bytes first, but masked straight into place.
bool has_nibbles(uint type) { return coding(type) == BITS && packed_uints(type) == 4 && has_offset(type); }

// The weights come out multiplied by `factor`.
HalfCodes half_codes(uint type, Header header, Block block, uint place, float factor) {
  Unpacked unpacked = unpack(type, header, block, place);
  Affine map = unpacked.map;
  return HalfCodes(has_nibbles(type) ? Codes(block.words[0], block.words[0]) : unpacked.codes,
                   f16vec2(map.scale * factor), f16vec2((middle_code(type) * map.scale - map.offset) * factor));
}

// An instruction has room for one constant, so masking a code and giving it an exponent is one instruction only if the
// compiler does not know the exponent. A kernel that decodes much calls hide_exponents first.
uint hidden_zero = 0;

void hide_exponents(Bank bank) { hidden_zero = bank.first_word[0] >> 31; }

// Two codes, in the low bytes of both halves of `bits`, as weights. A high nibble goes under 64's exponent.
uint weight_pair(uint type, uint bits, bool second_half, float16_t scale, float16_t shift) {
  bool high = has_nibbles(type) && second_half;
  uint mask = high ? 0x00F000F0 : has_nibbles(type) ? 0x000F000F : 0x00FF00FF;
  uint exponent = (high ? 0x54005400 : has_offset(type) ? 0x64006400 : 0x64806480) + hidden_zero;
  float16_t origin = float16_t((high ? 64 : has_offset(type) ? 1024 : 1024 + 128) + middle_code(type));
  precise f16vec2 pair = unpackFloat2x16(has_offset(type) ? bits & mask | exponent : bits & mask ^ exponent) - origin;
  return packFloat2x16(has_minimum(type) ? fma(pair, f16vec2(scale), f16vec2(shift)) : pair * scale);
}

// Weights 8i to 8i + 7 of a type that has codes, each four in the order 0, 2, 1, 3.
uvec4 half_word(uint type, HalfCodes halves, uint i) {
  bool second = i >= 2;
  uvec4 four = second ? halves.codes.high : halves.codes.low;
  uvec2 quads = i % 2 == 0 ? four.xy : four.zw;
  float16_t scale = second ? halves.scale.y : halves.scale.x;
  float16_t shift = second ? halves.shift.y : halves.shift.x;
  return uvec4(weight_pair(type, quads.x, second, scale, shift), weight_pair(type, quads.x >> 8, second, scale, shift),
               weight_pair(type, quads.y, second, scale, shift), weight_pair(type, quads.y >> 8, second, scale, shift));
}

// The same of a float type.
uvec4 float_word(uint type, Block block, uint i, float factor) {
  return uvec4(pack_halves(float_quad(type, block, 2 * i).xzyw * factor),
               pack_halves(float_quad(type, block, 2 * i + 1).xzyw * factor));
}

// Weights 4i to 4i + 3 of a float type's block `index`, straight from memory.
vec4 read_float_quad(WeightRow w, uint index, uint i) {
  uint first = w.tile_word + min(index, BLOCKS - 1) * code_words(w.type) * 32 + w.row;
  uvec4 word = bank_words[first + (w.type == F32 ? i : i / 2) * 32];
  Block block;
  block.words[0] = w.type == F32 || i % 2 == 0 ? word : word.zwxy;
  return float_quad(w.type, block, 0);
}

uvec4 read_float_word(WeightRow w, uint index, uint i) {
  return uvec4(pack_halves(read_float_quad(w, index, 2 * i).xzyw),
               pack_halves(read_float_quad(w, index, 2 * i + 1).xzyw));
}

void decode_halves(uint type, Header header, Block block, uint place, float factor, out uvec4 words[4]) {
  HalfCodes halves = half_codes(type, header, block, place, factor);
  UNROLL(i, 4) words[i] = is_float(type) ? float_word(type, block, i, factor) : half_word(type, halves, i);
}

// Signed bytes, and the scale and offset that make weights of them. Types with no one scale for a block are rounded.
vec2 bytes_of(uint type, Block block, Unpacked unpacked, out uvec4 words[2]) {
  if (!is_float(type) && !halves_differ(type)) {
    words[0] = unpacked.codes.low;
    words[1] = unpacked.codes.high;
    return vec2(unpacked.map.scale.x, unpacked.map.offset.x);
  }
  vec4 values[8];
  weights_of(type, block, unpacked, values);
  float peak = 1e-30;
  UNROLL(i, 8) peak = max(peak, largest(abs(values[i])));
  UNROLL(i, 8) words[i / 4][i % 4] = pack_bytes(values[i] * (127 / peak));
  return vec2(peak / 127, 0);
}

vec2 decode_bytes(uint type, Header header, Block block, uint place, out uvec4 words[2]) {
  return bytes_of(type, block, unpack(type, header, block, place), words);
}

void read_block(WeightRow w, uint index, out vec4 values[8]) {
  Header header;
  Block block;
  fetch_header(w, index / 8, header);
  fetch_block(w, index, block);
  decode_block(w.type, header, block, index % 8, values);
}
