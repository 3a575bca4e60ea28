#pragma once

// Multiplies many tokens by many rows of weights. The next step travels to registers while this one is multiplied.
//
// A kernel describes its workgroup's task by a class such as DenseTask, and chooses its arithmetic and its shape from
// tile_arithmetic.h.

#include "backend/hip/kernels/project/epilogue.h"
#include "backend/hip/kernels/project/tile_arithmetic.h"

namespace ridge::hip {

// Where a workgroup's results go. Tokens count from its first, and rows from the first of the bank's share.
struct TileResults {
  Epilogue epilogue;  // its results start with the first token's, and its biases with the matrix's
  uint stride;
  uint rows_before;  // in the matrix
  uint first_row;
  uint rows;
  Array<const float> token_scales;
  Array<const Float4> row_scales;
};

DEVICE Float4 gated(const Epilogue& epilogue, Float4 gate, Float4 value) {
  UNROLL(i, 4) gate[i] = epilogue.gated(gate[i], value[i]);
  return gate;
}

// Finishes two patches side by side. Results have room for whole patches of tokens.
template <bool kScalesRows, class Sums>
DEVICE void finish_patches(const TileResults& results, uint first_token, uint first_row, Sums left, Sums right) {
  const Epilogue& epilogue = results.epilogue;
  const auto stored = epilogue.results.as<Float4>();
  const uint column = epilogue.result_column(results.rows_before + first_row);
  uint at[2];
  UNROLL(quad, 2) at[quad] = ((first_token + quad_token(quad)) * results.stride + column + quad_row(quad)) / 4;
  Float4 earlier[4];
  if (epilogue.reads_result())
    UNROLL(i, 4) earlier[i] = stored[at[i / 2] + i % 2 * 4];
  Float4 products[4];  // each quad's left one, and its right
  UNROLL(i, 4) {
    products[i] = quad_of(i % 2 == 0 ? left : right, i / 2) * results.token_scales[first_token + quad_token(i / 2)];
    if (kScalesRows) products[i] *= results.row_scales[(first_row + quad_row(i / 2)) / 4 + i % 2 * 4];
  }
  if (epilogue.constants.biased) {
    const auto biases = epilogue.biases.from(results.rows_before + first_row).as<const Float4>();
    UNROLL(i, 4) products[i] += biases[quad_row(i / 2) / 4 + i % 2 * 4];
  }
  if (epilogue.interleaved()) {
    UNROLL(quad, 2) stored[at[quad]] = gated(epilogue, products[2 * quad], products[2 * quad + 1]);
    return;
  }
  if (epilogue.constants.finish == Finish::Add)
    UNROLL(i, 4) products[i] += earlier[i];
  if (epilogue.constants.finish == Finish::GateStored)
    UNROLL(i, 4) products[i] = gated(epilogue, earlier[i], products[i]);
  UNROLL(i, 4) stored[at[i / 2] + i % 2 * 4] = products[i];
}

// The sums take turns in the first patches' registers, which keeps the code short.
template <class Shape, bool kScalesRows, class Sums>
DEVICE void finish_part(const TileResults& results, uint tokens, Sums (&sums)[Shape::kDown][Shape::kAcross]) {
  const uint end = min(tokens, Shape::part_token() + Shape::kDown * kPatch);
  const uint first_row = results.first_row + Shape::part_row();
#pragma unroll 1
  for (uint token = Shape::part_token(); token < end; token += kPatch) {
    UNROLL(pair, Shape::kAcross / 2) {
      const uint row = opaque(first_row + pair * 2 * kPatch);
      if (row < results.rows)
        finish_patches<kScalesRows>(results, token, row, sums[0][2 * pair], sums[0][2 * pair + 1]);
    }
    if (Shape::kDown == 1) return;
    UNROLL(i, Shape::kDown - 1)
      UNROLL(j, Shape::kAcross) sums[i][j] = sums[i + 1][j];
  }
}

template <template <class> class Arithmetic, class Shape, class Task>
DEVICE void multiply_tile(const Task& task) {
  using Operands = Arithmetic<Shape>;
  SHARED typename Operands::Staged staged;
  const uint row_words = Operands::row_words(task.columns());
  const uint end = task.end_word(row_words) / kRunWords;
  uint step = task.first_word() / kRunWords;
  Operands operands(task, row_words);
  typename Operands::Sums sums[Shape::kDown][Shape::kAcross]{};
  operands.fetch(step);
  do {
    operands.stage(step, staged);
    barrier();
    if (++step < end) operands.fetch(step);
    Operands::multiply(staged, sums);
    barrier();
  } while (step < end);
  finish_part<Shape, Operands::kScalesRows>(task.results(), task.tokens(), sums);
}

}  // namespace ridge::hip
