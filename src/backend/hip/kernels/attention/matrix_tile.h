#pragma once

// Attention's two products on matrix units. The scores stay in the layout of the first product's sums, from which the
// weights become an operand of the second.

#include "backend/hip/kernels/attention/stage.h"
#include "backend/hip/kernels/common/matrix.h"

namespace ridge::hip {

// A wave has 16 rows of queries, or four waves share them. Each of those scores half of the keys on half of the head,
// then weighs all keys, and sums a quarter of each value.
template <uint kHead, uint kRows, uint kThreads>
class MatrixTile {
  static constexpr uint kParts = kThreads / kLanes / (kRows / 16);
  static constexpr uint kKeyTiles = kParts == 1 ? 2 : 1;
  static constexpr uint kSteps = kHead / 32 * kKeyTiles + kHead % 32 / 16;
  static constexpr uint kSumTiles = kHead / 16 / kParts;
  static constexpr uint kAhead = kSumTiles > 8 && sizeof(Operand) > 16 ? 1 : 2;
  static_assert(kParts == 1 || (kParts == 4 && kHead % 64 == 0));

  // Queries get at most 64 registers. If they need more, all but the first are read again for each run.
  static constexpr uint kHeld = kSteps * sizeof(Operand) <= 64 * 4 ? kSteps : 2;

 public:
  static constexpr uint kLines = kOwnLines;  // rows of which a lane has scores and sums
  static constexpr uint kScores = 16;
  using Scores = Vector<float, kScores>;
  using Weights = Vector<Half, kScores>;

  // If so, the scores come from joined_scores(), after a barrier.
  static constexpr bool kSharesRows = kParts > 1;

  DEVICE explicit MatrixTile(Array<const Uint4> queries) : queries_(queries) {
    UNROLL(i, kHeld) held_[i] = read_query(queries_, i);
  }

  static DEVICE uint row(uint line) { return first_row() + sum_line(2 * line); }
  static DEVICE constexpr uint line_of(uint score) { return own_line_of(score % 8); }
  static DEVICE uint first_key() { return sum_place(0); }
  static DEVICE uint key_offset(uint score) { return score / 8 * 16 + sum_place(score % 8) - sum_place(0); }
  static DEVICE uint first_number() { return part() * kSumTiles * 16 + sum_place(0); }

  // Numbers the lanes whose softmax differs. One of those that repeat each other leads.
  static DEVICE uint softmax_lane() { return wave_index() / kParts * kLanes + lane_index(); }
  static DEVICE bool leads() { return part() == 0; }

  template <class Combine>
  static DEVICE float across_row(float value, Combine combine) {
    return across_line(value, combine);
  }

  // change(sum, offset) gives each sum's new value. The offset counts from first_number().
  template <class Change>
  DEVICE void change_sums(uint line, Change change) {
    UNROLL(i, kSumTiles)
      UNROLL(j, 8) {
        if (own_line_of(j) == line) sums_[i][j] = change(sums_[i][j], i * 16 + sum_place(j) - sum_place(0));
      }
  }

  template <class OwnStage>
  DEVICE Scores score(OwnStage& stage) const {
    const auto again = queries_.from(kHeld < kSteps ? opaque(0) : 0);
    Operand queries[kSteps];
    UNROLL(i, kHeld) queries[i] = held_[i];
    const auto load = [&](uint i) INLINED {
      const uint step = i / kKeyTiles;
      if (i % kKeyTiles == 0 && step + kHeld < kSteps) queries[step + kHeld] = read_query(again, step + kHeld);
      return load_operand([&](uint line, uint half) INLINED -> const Uint4& {
        return stage.key((i % kKeyTiles + part() % 2) * 16 + line, first_word() + 2 * step + half);
      });
    };
    FloatSums products[2]{};
    load_ahead<kSteps * kKeyTiles, kAhead>(load, [&](uint i, Operand keys) INLINED {
      FloatSums& tile = products[i % kKeyTiles];
      tile = multiply_halves(queries[i / kKeyTiles], keys, tile);
    });
    if constexpr (kSharesRows) {
      exchanged(part(), 0) = products[0].lo;
      exchanged(part(), 1) = products[0].hi;
    }
    Scores scores;
    UNROLL(i, kScores) scores[i] = products[i / 8][i % 8];
    return scores;
  }

  static DEVICE Scores joined_scores() {
    Scores all;
    UNROLL(i, 4) {
      const Float4 quad = exchanged(i / 2, i % 2) + exchanged(i / 2 + 2, i % 2);
      UNROLL(j, 4) all[4 * i + j] = quad[j];
    }
    return all;
  }

  template <class OwnStage>
  DEVICE void add_values(OwnStage& stage, Weights weights) {
    const Operand own[]{operand_of(convert<FloatSums>(weights.lo)), operand_of(convert<FloatSums>(weights.hi))};
    const auto load = [&](uint i) INLINED {
      return load_operand([&](uint line, uint half) INLINED -> const Uint4& {
        return stage.value((part() * kSumTiles + i % kSumTiles) * 16 + line, i / kSumTiles * 2 + half);
      });
    };
    load_ahead<2 * kSumTiles, kAhead>(load, [&](uint i, Operand values) INLINED {
      sums_[i % kSumTiles] = multiply_halves(own[i / kSumTiles], values, sums_[i % kSumTiles]);
    });
  }

 private:
  static DEVICE uint part() { return wave_index() % kParts; }
  static DEVICE uint first_row() { return wave_index() / kParts * 16; }
  static DEVICE uint first_word() { return part() / 2 * 2 * kSteps; }

  static DEVICE Operand read_query(Array<const Uint4> queries, uint step) {
    constexpr uint kRowWords = padded_head(kHead) / 8;
    const auto own = queries.from(first_row() * kRowWords + first_word());
    return fetch_operand([&](uint line, uint half)
                             INLINED -> const Uint4& { return (&own[line * kRowWords + half])[2 * step]; });
  }

  static DEVICE Float4& exchanged(uint of_part, uint half) {
    SHARED Float4 quads[kRows / 16][kParts][2][kLanes];
    return quads[wave_index() / kParts][of_part][half][lane_index()];
  }

  Array<const Uint4> queries_;
  Operand held_[kHeld];
  FloatSums sums_[kSumTiles]{};
};

}  // namespace ridge::hip
