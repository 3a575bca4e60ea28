// Scales a subgroup's matrices of sums, and finishes them. The including shader defines the matrix type Floats,
// sum_at(token tile, row tile), part_token(), part_row(), and the two orders in which neighbours in memory lie
// ALONG_ROWS of weights or ALONG_TOKENS.

// Vulkan does not say which lane holds which element, but a load with stride 0 spreads scales in the same pattern.
Floats product_of(Sums sum, uint row, Floats token_scale) {
  Floats product = Floats(sum) * token_scale;
#if ROTATED
  DECLARE_READ(factors_of_rows);
  Floats row_scale;
  coopMatLoad(row_scale, factors_of_rows, first_tile * 32 + row, 0, ALONG_ROWS);
  product *= row_scale;
#endif
  if (BIASED) {
    Floats row_bias;
    coopMatLoad(row_bias, biases, first_bias + (bank.tiles_before + first_tile) * 32 + row, 0, ALONG_ROWS);
    product += row_bias;
  }
  return product;
}

Floats gated(Floats gate, Floats value) {
  UNROLL(e, gate.length()) gate[e] = gated(gate[e], value[e]);
  return gate;
}

void finish_matrix(uint token, uint tile_row, Floats token_scale, Sums sum, Sums partner) {
  uint row = (bank.tiles_before + first_tile) * 32 + tile_row;
  // Strides are multiples of 32; saying so lets the compiler use wide accesses.
  uint stride = result.stride / 32 * 32;
  uint at = result_row(token) * stride + result_column(row);
  Floats product = product_of(sum, tile_row, token_scale);
  Floats other;
  if (FINISH == ADD || FINISH == GATE_STORED) coopMatLoad(other, results, at, stride, ALONG_ROWS);
  if (FINISH == ADD) product += other;
  if (FINISH == GATE_STORED) product = gated(other, product);
  if (FINISH == GATE_INTERLEAVED) product = gated(product, product_of(partner, tile_row + 16, token_scale));
  coopMatStore(product, results, at, stride, ALONG_ROWS);
}

void finish() {
  DECLARE_READ(token_scales);
  DECLARE_READ(biases);
  DECLARE_WRITE(results, 0);
  UNROLL(i, PART_TOKENS / SIZE) {
    uint token = first_token() + part_token() + i * SIZE;
    Floats token_scale;
    coopMatLoad(token_scale, token_scales, token, 0, ALONG_TOKENS);
    UNROLL(j, PART_ROWS / SIZE) {
      uint row = first_row() + part_row() + j * SIZE;
      if (has_result(j * SIZE) && token < tokens && row < tiles * 32) {
        finish_matrix(token, row, token_scale, sum_at(i, j), sum_at(i, j | 16 / SIZE));
      }
    }
  }
}
