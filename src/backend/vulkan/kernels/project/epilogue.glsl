// Finishes a product as FINISH says.

BUFFER(float, results);
BUFFER(float, biases);

uint first_bias = 0;  // each expert has its own

// The result's column for a row of the matrix. With GATE_INTERLEAVED, only a tile's first 16 rows have one.
uint result_column(uint row) { return FINISH == GATE_INTERLEAVED ? row / 32 * 16 + row % 16 : row; }

bool has_result(uint row) { return FINISH != GATE_INTERLEAVED || row % 32 < 16; }

float gated(float gate, float value) {
  if (!CLAMPED) return (GELU ? gelu(gate) : silu(gate)) * value;
  gate = min(gate, 7);
  return gate * sigmoid(1.702 * gate) * (clamp(value, -7, 7) + 1);
}

bool reads_result() { return FINISH == ADD || FINISH == GATE_STORED; }

// `partner` is the product of the row 16 further on, and `stored` the result so far.
float finished(uint row, float product, float partner, float stored) {
  if (BIASED) product += biases[first_bias + row];
  if (BIASED && FINISH == GATE_INTERLEAVED) partner += biases[first_bias + row + 16];
  if (FINISH == ADD) return product + stored;
  if (FINISH == GATE_STORED) return gated(stored, product);
  return FINISH == GATE_INTERLEAVED ? gated(product, partner) : product;
}

void finish_one(uint start, uint row, float product, float partner) {
  uint at = start + result_column(row);
  results[at] = finished(row, product, partner, reads_result() ? results[at] : 0);
}
