// Finishes a product as FINISH says.

BUFFER(float, results);
BUFFER(float, biases);

// The result's column for a row of the matrix. With GATE_INTERLEAVED, only a tile's first 16 rows have one.
uint result_column(uint row) { return FINISH == GATE_INTERLEAVED ? row / 32 * 16 + row % 16 : row; }

bool has_result(uint row) { return FINISH != GATE_INTERLEAVED || row % 32 < 16; }

float activated(float gate) { return GELU ? gelu(gate) : silu(gate); }

// `partner` is the product of the row 16 further on.
void finish_one(uint start, uint row, float product, float partner) {
  uint at = start + result_column(row);
  if (FINISH == STORE_WITH_BIAS) product += biases[row];
  if (FINISH == ADD) product += results[at];
  if (FINISH == GATE_STORED) product *= activated(results[at]);
  results[at] = FINISH == GATE_INTERLEAVED ? activated(product) * partner : product;
}
