// Multiplies and finishes with matrix instructions. Each subgroup owns a rectangle of the tile.

#define Floats Matrix(float, SIZE, SIZE, Accumulator)
#define Products Matrix(Product, SIZE, SIZE, Accumulator)
#define Sums Matrix(Sum, SIZE, SIZE, Accumulator)
#define Inputs Matrix(Value, SIZE, DEPTH, A)
#define Weights Matrix(Value, DEPTH, SIZE, B)

const uint DOWN = PART_TOKENS / SIZE;
const uint ACROSS = PART_ROWS / SIZE;
const uint LAYER_BYTES = DEPTH * VALUE_BYTES;

Sums sums[DOWN][ACROSS];

uint part_token() { return gl_SubgroupID % (TILE_TOKENS / PART_TOKENS) * PART_TOKENS; }
uint part_row() { return gl_SubgroupID / (TILE_TOKENS / PART_TOKENS) * PART_ROWS; }

void clear_sums() {
  UNROLL(i, DOWN)
    UNROLL(j, ACROSS) sums[i][j] = Sums(0);
}

#define LOAD_STAGED(matrix, row, layer, order)                                               \
  if (HALF_WORDS) {                                                                          \
    coopMatLoad(matrix, staged_halves, (row) * PITCH * 2 + (layer), PITCH * 2, order);       \
  } else {                                                                                   \
    coopMatLoad(matrix, staged, (row) * PITCH + (layer) * (LAYER_BYTES / 16), PITCH, order); \
  }

#if BLOCKWISE

const uint SHEETS = STEP_BLOCKS;
const uint BLOCK_LAYERS = 32 / DEPTH;

void multiply_sheet(uint base, uint block) {
  Inputs inputs[DOWN * BLOCK_LAYERS];
  Floats token_scale[DOWN], token_sum[DOWN];
  UNROLL(i, DOWN) {
    uint token = base + part_token() + i * SIZE;
    UNROLL(k, BLOCK_LAYERS) {
      LOAD_STAGED(inputs[i * BLOCK_LAYERS + k], token, block * BLOCK_LAYERS + k, ROW_MAJOR);
    }
    coopMatLoad(token_scale[i], staged_terms, term_index(token, block, 0), 0, COLUMN_MAJOR);
    coopMatLoad(token_sum[i], staged_terms, term_index(token, block, 1), 0, COLUMN_MAJOR);
  }
  UNROLL(j, ACROSS) {
    uint row = base + TILE_TOKENS + part_row() + j * SIZE;
    Weights weights[BLOCK_LAYERS];
    Floats scale, offset;
    UNROLL(k, BLOCK_LAYERS) {
      LOAD_STAGED(weights[k], row, block * BLOCK_LAYERS + k, COLUMN_MAJOR);
    }
    coopMatLoad(scale, staged_terms, term_index(row, block, 0), 0, ROW_MAJOR);
    coopMatLoad(offset, staged_terms, term_index(row, block, 1), 0, ROW_MAJOR);
    UNROLL(i, DOWN) {
      Products products = Products(0);
      UNROLL(k, BLOCK_LAYERS) products = coopMatMulAdd(inputs[i * BLOCK_LAYERS + k], weights[k], products);
      sums[i][j] = sums[i][j] + Floats(products) * scale * token_scale[i] - offset * token_sum[i];
    }
  }
}

#else

const uint SHEETS = STEP * 16 / LAYER_BYTES;

void multiply_sheet(uint base, uint layer) {
  Inputs inputs[DOWN];
  UNROLL(i, DOWN) {
    LOAD_STAGED(inputs[i], base + part_token() + i * SIZE, layer, ROW_MAJOR);
  }
  UNROLL(j, ACROSS) {
    Weights weights;
    LOAD_STAGED(weights, base + TILE_TOKENS + part_row() + j * SIZE, layer, COLUMN_MAJOR);
    UNROLL(i, DOWN) sums[i][j] = coopMatMulAdd(inputs[i], weights, sums[i][j]);
  }
}

#endif

void multiply(uint base) {
#if GROUPED
  if (first_token() + part_token() >= tokens) return;
#endif
  UNROLL(sheet, SHEETS) multiply_sheet(base, sheet);
}

// Vulkan does not say which lane holds which element, but a load with stride 0 spreads scales in the same pattern.
Floats scaled(Sums sum, uint row, Floats token_scale) {
  Floats product = Floats(sum) * token_scale;
#if ROTATED
  DECLARE_READ(row_scales);
  Floats row_scale;
  coopMatLoad(row_scale, row_scales, first_tile * 32 + row, 0, ROW_MAJOR);
  product *= row_scale;
#endif
  return product;
}

Floats gated(Floats gate, Floats value) {
  UNROLL(e, gate.length()) gate[e] = activated(gate[e]);
  return gate * value;
}

void finish_matrix(uint token, uint tile_row, Floats token_scale, Sums sum, Sums partner) {
  uint row = (bank.tiles_before + first_tile) * 32 + tile_row;
  // Strides are multiples of 32; saying so lets the compiler use wide accesses.
  uint stride = result.stride / 32 * 32;
  uint at = token * stride + result_column(row);
  Floats product = scaled(sum, tile_row, token_scale);
  Floats other;
  if (FINISH == STORE_WITH_BIAS) coopMatLoad(other, biases, row, 0, ROW_MAJOR);
  if (FINISH == ADD || FINISH == GATE_STORED) coopMatLoad(other, results, at, stride, ROW_MAJOR);
  if (FINISH == STORE_WITH_BIAS || FINISH == ADD) product += other;
  if (FINISH == GATE_STORED) product = gated(other, product);
  if (FINISH == GATE_INTERLEAVED) product = gated(product, scaled(partner, tile_row + 16, token_scale));
  coopMatStore(product, results, at, stride, ROW_MAJOR);
}

void finish() {
  DECLARE_READ(token_scales);
  DECLARE_READ(biases);
  DECLARE_WRITE(results, 0);
  UNROLL(i, DOWN) {
    uint token = first_token() + part_token() + i * SIZE;
    Floats token_scale;
    coopMatLoad(token_scale, token_scales, token, 0, COLUMN_MAJOR);
    UNROLL(j, ACROSS) {
      uint row = first_row() + part_row() + j * SIZE;
      if (has_result(j * SIZE) && token < tokens && row < tiles * 32) {
        finish_matrix(token, row, token_scale, sums[i][j], sums[i][j | 16 / SIZE]);
      }
    }
  }
}
