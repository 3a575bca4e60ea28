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

// Swizzled operands are int8. The probe has shown that lanes i and i + 16 have line i, in halves or each in full.
#if ROTATED
#define LOAD_SWIZZLED(matrix, row, layer)                                                                              \
  uint line = gl_SubgroupInvocationID % 16;                                                                            \
  uvec4 bits = matrix.length() == 16 ? staged_word(row, line, layer)                                                   \
                                     : staged_halves[half_index(row, line, layer, gl_SubgroupInvocationID / 16)].xyxy; \
  UNROLL(e, matrix.length()) matrix[e] = unpack8(int(bits[e / 4 % 4]))[e % 4];
#else
#define LOAD_SWIZZLED(matrix, row, layer)
#endif

#define LOAD_STAGED(matrix, row, layer, order)                                               \
  if (SWIZZLED) {                                                                            \
    LOAD_SWIZZLED(matrix, row, layer)                                                        \
  } else if (HALF_WORDS) {                                                                   \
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

#define sum_at(i, j) sums[i][j]
#define ALONG_ROWS ROW_MAJOR
#define ALONG_TOKENS COLUMN_MAJOR
#include "project/tiles_finish.glsl"
