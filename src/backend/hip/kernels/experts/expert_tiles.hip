// Multiplies each group of sorted rows by its expert, in tiles.

#include "backend/gpu/params/experts.h"
#include "backend/hip/kernels/experts/places.h"
#include "backend/hip/kernels/project/tiles.h"

namespace ridge::hip {

// Rows vary fastest between workgroups: one expert's weights stay in a cache, and all groups' inputs would not.
template <class Shape>
struct ExpertTask {
  const Call<params::ExpertTiles>& call;
  params::Group group;

  DEVICE uint columns() const { return call.constants.bank.columns; }
  DEVICE uint first_word() const { return 0; }
  DEVICE uint end_word(uint row_words) const { return row_words; }

  DEVICE uint tokens() const { return group.end_row - group.first_row; }
  DEVICE uint token_row(uint i) const {
    const uint row = min(group.first_row + i, group.end_row - 1);
    return call.arguments.gathers ? constants_of<uint>(call.buffers.row_tokens)[row] : row;
  }
  DEVICE params::In token_words() const { return call.buffers.token_words; }
  DEVICE params::In token_terms() const { return call.buffers.factors; }

  DEVICE TileReader open(uint i) const {
    const params::Bank bank =
        expert_bank(call.arguments.both, group.place & ~params::kStreamed, group.expert >= call.arguments.routed);
    return open_tile(call.buffers.product.bank, call.buffers.all_tables, call.constants.bank, bank,
                     min(group_x() * (Shape::kRows / 32) + i, bank.tiles - 1));
  }

  DEVICE TileResults results() const {
    const auto& arguments = call.arguments;
    Epilogue epilogue =
        epilogue_of(call.constants.epilogue, call.buffers.product, row_start(arguments.bias, group.expert));
    epilogue.results = epilogue.results.from(row_start(arguments.result, group.first_row));
    return {.epilogue = epilogue,
            .stride = arguments.result.stride,
            .rows_before = arguments.both.tiles_before * 32,
            .first_row = group_x() * Shape::kRows,
            .rows = arguments.both.tiles * 32,
            .token_scales = constants_of<float>(call.buffers.token_scales).from(group.first_row),
            .row_scales = Array<const Float4>(nullptr)};
  }
};

template <template <class> class Arithmetic, class Shape>
DEVICE void multiply_group(const Call<params::ExpertTiles>& call) {
  const params::Group group = constants_of<params::Group>(call.buffers.groups)[group_y()];
  if (group.end_row == 0 || (group.place & params::kStreamed) != call.arguments.streamed) return;
  multiply_tile<Arithmetic, Shape>(ExpertTask<Shape>{call, group});
}

// A form is named for its tile's tokens and rows. The other two numbers are those of a wave's part.
#define EXPERT_TILES(kernel, Arithmetic, tokens, rows, part_tokens, part_rows)         \
  KERNEL((TileShape<tokens, rows, part_tokens, part_rows>::kThreads))                  \
  void kernel##_##tokens##x##rows(Call<params::ExpertTiles> call) {                    \
    multiply_group<Arithmetic, TileShape<tokens, rows, part_tokens, part_rows>>(call); \
  }

EXPERT_TILES(expert_tiles_f16, HalfTiles, 16, 128, 16, 32)
EXPERT_TILES(expert_tiles_f16, HalfTiles, 64, 128, 64, 32)
EXPERT_TILES(expert_tiles_q8, BlockwiseTiles, 16, 128, 16, 32)
EXPERT_TILES(expert_tiles_q8, BlockwiseTiles, 64, 128, 32, 32)

}  // namespace ridge::hip
