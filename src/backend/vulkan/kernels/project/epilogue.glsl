// Finishes a product as FINISH says.

BUFFER(float, results);
BUFFER(float, biases);

// The result's column for a row of the matrix. With GATE_INTERLEAVED, only a tile's first 16 rows have one.
uint result_column(uint row) { return FINISH == GATE_INTERLEAVED ? row / 32 * 16 + row % 16 : row; }

bool has_result(uint row) { return FINISH != GATE_INTERLEAVED || row % 32 < 16; }

float activated(float gate) { return GELU ? gelu(gate) : silu(gate); }

bool reads_result() { return FINISH == ADD || FINISH == GATE_STORED; }

// `partner` is the product of the row 16 further on, and `stored` the result so far.
float finished(uint row, float product, float partner, float stored) {
  if (FINISH == STORE_WITH_BIAS) return product + biases[row];
  if (FINISH == ADD) return product + stored;
  if (FINISH == GATE_STORED) return product * activated(stored);
  return FINISH == GATE_INTERLEAVED ? activated(product) * partner : product;
}

void finish_one(uint start, uint row, float product, float partner) {
  uint at = start + result_column(row);
  results[at] = finished(row, product, partner, reads_result() ? results[at] : 0);
}
