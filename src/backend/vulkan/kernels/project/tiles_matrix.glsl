// Multiplies and finishes with matrix instructions. Each subgroup owns a rectangle of the tile.

#define Floats Matrix(float, SIZE, SIZE, Accumulator)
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

const uint SHEETS = STEP * 16 / LAYER_BYTES;

void multiply_sheet(uint layer) {
  Inputs inputs[DOWN];
  UNROLL(i, DOWN) {
    LOAD_STAGED(inputs[i], part_token() + i * SIZE, layer, ROW_MAJOR);
  }
  UNROLL(j, ACROSS) {
    Weights weights;
    LOAD_STAGED(weights, TILE_TOKENS + part_row() + j * SIZE, layer, COLUMN_MAJOR);
    UNROLL(i, DOWN) sums[i][j] = coopMatMulAdd(inputs[i], weights, sums[i][j]);
  }
}

void multiply() {
#if GROUPED
  if (first_token() + part_token() >= tokens) return;
#endif
  UNROLL(sheet, SHEETS) multiply_sheet(sheet);
}

#define sum_at(i, j) sums[i][j]
#define ALONG_ROWS ROW_MAJOR
#define ALONG_TOKENS COLUMN_MAJOR
#include "project/tiles_finish.glsl"
