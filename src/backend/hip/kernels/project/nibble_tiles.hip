// A projection's tiled products in four bits: MQ4's codes as they are stored, times tokens that have a scale and a sum
// for each 128.

#include "backend/hip/kernels/project/dense_tiles.h"

#if HAS_MATRICES

namespace ridge::hip {

// A step is 128 weights of each row, which share their factors in both of MQ4's forms.
template <class Shape>
struct NibbleTiles {
  using Sums = FloatSums;
  using Staged = StagedBlocks<Shape, 1>;
  static constexpr bool kScalesRows = false;
  static constexpr uint kTiles = Shape::kRows / 32;
  static constexpr uint kTurns = Shape::kRows * kRunWords / Shape::kThreads;

  BlockwiseTokens<Shape::kTokens, Shape::kThreads, 1> tokens;
  TileReader reader;
  Uint4 codes[kTurns];
  Block factors{};

  DEVICE static uint row_words(uint columns) { return padded_words(columns / 2); }
  DEVICE static uint word_of(uint turn) { return wave_index() / kTiles * kTurns + turn; }

  template <class Task>
  DEVICE NibbleTiles(const Task& task, uint words)
      : tokens(task.token_words(), task.token_terms(), words, [&](uint i) INLINED { return task.token_row(i); }),
        reader(task.open(wave_index() % kTiles)) {}

  template <class Use>
  DEVICE void with_reader(Use use) const {
    with_type<WeightType::MQ4>(reader, use, [&](const TileReader& any) INLINED { use(any.as(WeightType::MQ4_V2)); });
  }

  DEVICE void fetch(uint step) {
    UNROLL(turn, kTurns)
      codes[turn] = reader.as(WeightType::MQ4).fetch_block(lane_index(), step * kRunWords + word_of(turn)).words[0];
    with_reader([&](const TileReader& known) INLINED { known.refetch_block(lane_index(), step * kRunWords, factors); });
    tokens.fetch(step);
  }

  DEVICE void stage(uint /*step*/, Staged& staged) const {
    const uint row = thread_index() % Shape::kRows;
    UNROLL(turn, kTurns) staged.rows.at(0, row, word_of(turn)) = codes[turn];
    tokens.stage(staged.tokens, staged.terms.tokens);
    if (wave_index() >= kTiles) return;
    with_reader([&](const TileReader& known) INLINED {
      const Affine map = affine_of(known.type(), 0, factors, 0);
      staged.terms.row_scales[0][row] = map.scale.x;
      staged.terms.row_shifts[0][row] = -map.offset.x;
    });
  }

  DEVICE static void multiply(Staged& staged, Sums (&sums)[Shape::kDown][Shape::kAcross]) {
    staged.multiply_blocks(sums, [](const auto&... operands) INLINED { return multiply_nibbles(operands...); });
  }
};

DENSE_TILES(tiles_int4, NibbleTiles, 128, 128, 64, 32)
DENSE_TILES(tiles_int4, NibbleTiles, 64, 128, 64, 32)

}  // namespace ridge::hip

#endif
