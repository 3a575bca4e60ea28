// Lets a kernel round its results for the product that reads them next, which saves that product a dispatch.
// Neighbouring lanes must have neighbouring columns. All of them call, and those that are not `busy` store nothing.

#include "common/rounded_rows.glsl"

BUFFER_AS(next_operand, uvec2, next_operand_quads);
BUFFER_AS(next_operand, float16_t, next_operand_values);
BUFFER_AS(next_operand, uint, next_operand_terms);
BUFFER(float, next_weights);

bool rounds() { return rounding.units != 0; }

float next_weight_of(uint column) { return rounding.weighted ? next_weights[column] : 1; }

// For a group that so many lanes share. Returns the factor for its values.
float store_term(uint token, uint column, const uint lanes, float peak, float squares, bool busy) {
  UNROLL(bit, 4) {
    if ((1 << bit) >= lanes) continue;
    peak = max(peak, subgroupShuffleXor(peak, 1 << bit));
    squares += subgroupShuffleXor(squares, 1 << bit);
  }
  uint rank = rank_of(peak);
  uint at = record_start(rounding.units, token, column / 256) * 4 + term_index(token, column / 16 % 16);
  if (busy && column % 16 == 0) next_operand_terms[at] = term_of(rank, squares);
  return inverse_scale_of(rank);
}

uint next_word(uint token, uint column) {
  return record_start(rounding.units, token, column / 256) +
         value_word(rounding.together_bits, token, column / 32 % 8, column / 8 % 4);
}

void store_rounded(uint token, uint column, float x, float weight, bool busy) {
  float factor = store_term(token, column, 16, abs(x * weight), x * x, busy);
  uint place = (column & 4) | (column & 1) << 1 | (column & 2) >> 1;
  if (busy) next_operand_values[next_word(token, column) * 8 + place] = float16_t(x * weight * factor);
}

// Only for a product that has no norm and no weights.
void store_rounded_quad(uint token, uint quad, vec4 x, bool busy) {
  float factor = store_term(token, quad * 4, 4, largest(abs(x)), 0, busy);
  if (busy) next_operand_quads[next_word(token, quad * 4) * 2 + quad % 2] = pack_halves(x.xzyw * factor);
}
