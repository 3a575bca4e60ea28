// The layout of activations that are rounded for direct.comp: f16 values, and a term for each group of 16.
//
// A term is the group's sum of squares, with the rank of its scale in the lowest four bits. Each rank is 256 times the
// one before. Nearly all groups have rank 8; another is taken only where the values would leave f16's accurate range.

// Within a record, which holds one unit of eight tokens. The last part is room for a rescaled copy of the values.
const uint TERM_WORDS = 256, COPY_WORDS = 288;

uint record_start(uint units, uint token, uint unit) { return (token / 8 * units + unit) * ROUNDED_RECORD_WORDS; }

// Neighbouring lanes of direct.comp read neighbouring words. Each four values are in the order 0, 2, 1, 3.
uint value_word(uint together_bits, uint token, uint block, uint word) {
  uint run = (block >> together_bits) * 4 + word;
  return ((run * 8 + token % 8) << together_bits) + (block & ((1 << together_bits) - 1));
}

// In units of 32 bits.
uint term_index(uint token, uint group) { return TERM_WORDS * 4 + token % 8 * 16 + group; }

// Brings the largest value between 2^-12 and 2^15.
uint rank_of(float peak) {
  int exponent = int(floatBitsToUint(peak) >> 23) - 127;
  return clamp(8 + (max(exponent - 3, 0) >> 3) - (max(-9 - exponent, 0) >> 3), 0, 15);
}

// The scale is 2^(8 rank - 68).
float scale_of(uint rank) { return uintBitsToFloat((127 - 68 + rank * 8) << 23); }
float inverse_scale_of(uint rank) { return uintBitsToFloat((127 + 68 - rank * 8) << 23); }

uint term_of(uint rank, float squares) { return (floatBitsToUint(squares) & ~15) | rank; }
