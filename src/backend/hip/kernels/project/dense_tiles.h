#pragma once

// The tiled products of a projection.

#include "backend/hip/kernels/project/tiles.h"

namespace ridge::hip {

// Tokens vary fastest between workgroups, so weights are read once.
template <class Shape>
struct DenseTask {
  const Call<params::Tiles>& call;

  DEVICE uint columns() const { return call.constants.bank.columns; }
  DEVICE uint first_word() const { return group_z() * call.arguments.split_words; }
  DEVICE uint end_word(uint row_words) const {
    return call.constants.split ? min(first_word() + call.arguments.split_words, row_words) : row_words;
  }

  DEVICE uint tokens() const { return call.arguments.tokens - token_row(0); }
  DEVICE uint token_row(uint i) const { return group_x() * Shape::kTokens + i; }
  DEVICE params::In token_words() const { return call.buffers.token_words; }
  DEVICE params::In token_terms() const { return call.buffers.factors; }

  // Tiles past the end repeat the last, and their results are dropped.
  DEVICE uint tile(uint i) const { return min(group_y() * (Shape::kRows / 32) + i, call.arguments.tiles - 1); }
  DEVICE params::In expanded() const { return call.buffers.product.bank; }
  DEVICE uint expanded_row(uint i) const { return tile(i / 32) * 32 + i % 32; }
  DEVICE TileReader open(uint i) const {
    return open_tile(call.buffers.product.bank, call.buffers.all_tables, call.constants.bank, call.arguments.bank,
                     call.arguments.first_tile + tile(i));
  }

  DEVICE TileResults results() const {
    const auto& arguments = call.arguments;
    Epilogue epilogue = epilogue_of(call.constants.epilogue, call.buffers.product);
    epilogue.results =
        epilogue.results.from(row_start(arguments.result, group_z() * arguments.split_tokens + token_row(0)));
    return {.epilogue = epilogue,
            .stride = arguments.result.stride,
            .rows_before = (arguments.bank.tiles_before + arguments.first_tile) * 32,
            .first_row = group_y() * Shape::kRows,
            .rows = arguments.tiles * 32,
            .token_scales = constants_of<float>(call.buffers.token_scales).from(token_row(0)),
            .row_scales = constants_of<Float4>(call.buffers.factors).from(arguments.first_tile * 8)};
  }
};

template <template <class> class Arithmetic, class Shape>
DEVICE void multiply_dense(const Call<params::Tiles>& call) {
  const params::Passes passes = call.arguments.passes;
  if (passes.count > 1 && group_y() % passes.count != passes.index) return;
  multiply_tile<Arithmetic, Shape>(DenseTask<Shape>{call});
}

}  // namespace ridge::hip

// A form is named for its tile's tokens and rows. The other two numbers are those of a wave's part.
#define DENSE_TILES(kernel, Arithmetic, tokens, rows, part_tokens, part_rows)          \
  KERNEL((TileShape<tokens, rows, part_tokens, part_rows>::kThreads))                  \
  void kernel##_##tokens##x##rows(Call<params::Tiles> call) {                          \
    multiply_dense<Arithmetic, TileShape<tokens, rows, part_tokens, part_rows>>(call); \
  }
