#pragma once

// Attention's two products without matrix units. MatrixTile explains the interface.

#include "backend/hip/kernels/attention/stage.h"

namespace ridge::hip {

// Eight lanes share their rows. Each takes every eighth key, and then every eighth number of the values, so that they
// read different banks.
template <uint kHead, uint kRows, uint kThreads>
class DotTile {
  static constexpr uint kRowLanes = 8;

 public:
  static constexpr uint kLines = kRows * kRowLanes / kThreads;
  static constexpr uint kScores = 4 * kLines;
  using Scores = Vector<float, kScores>;
  using Weights = Vector<Half, kScores>;
  static constexpr bool kSharesRows = false;

  DEVICE explicit DotTile(Array<const Uint4> queries) : queries_(queries) {}

  static DEVICE uint row(uint line) { return thread_index() / kRowLanes * kLines + line; }
  static DEVICE constexpr uint line_of(uint score) { return score / 4; }
  static DEVICE uint first_key() { return thread_index() % kRowLanes; }
  static DEVICE uint key_offset(uint score) { return score % 4 * kRowLanes; }
  static DEVICE uint first_number() { return thread_index() % kRowLanes; }
  static DEVICE uint softmax_lane() { return thread_index(); }
  static DEVICE bool leads() { return true; }

  template <class Combine>
  static DEVICE float across_row(float value, Combine combine) {
    UNROLL(bit, 3) value = combine(value, shuffle_xor(value, 1 << bit));
    return value;
  }

  template <class Change>
  DEVICE void change_sums(uint line, Change change) {
    UNROLL(i, kWords) sums_[line][i] = change(sums_[line][i], i * kRowLanes);
  }

  template <class OwnStage>
  DEVICE Scores score(OwnStage& stage) const {
    constexpr uint kRowWords = padded_head(kHead) / 8, kTogether = kLines == 1 ? 4 : 2;
    Scores products = 0;
#pragma nounroll
    for (uint first = 0; first < kWords; first += kTogether) {
      const Uint4* queries = &queries_.from(first)[row(0) * kRowWords];
      UNROLL(word, kTogether)
        UNROLL(i, 4) {
          const Uint4 key = stage.key(first_key() + key_offset(i), first + word);
          UNROLL(line, kLines)
            products[4 * line + i] = dot_halves(queries[line * kRowWords + word], key, products[4 * line + i]);
        }
    }
    return products;
  }

  template <class OwnStage>
  DEVICE void add_values(OwnStage& stage, Weights weights) {
    SHARED Uint4 all_weights[kLines][kThreads / kRowLanes][kRunWords + 1];
    const auto own_weights = [&](uint line) INLINED { return all_weights[line][thread_index() / kRowLanes]; };
    UNROLL(i, kScores) ((Half*)own_weights(line_of(i)))[first_key() + key_offset(i)] = weights[i];
    wave_barrier();
#pragma nounroll
    for (uint word = 0; word < kRunWords; ++word) {
      Uint4 own[kLines];
      UNROLL(line, kLines) own[line] = own_weights(line)[word];
      const auto load = [&](uint i) INLINED { return stage.value(first_number() + i * kRowLanes, word); };
      load_ahead<kWords, 8 / kLines>(load, [&](uint i, Uint4 values) INLINED {
        UNROLL(line, kLines) sums_[line][i] = dot_halves(own[line], values, sums_[line][i]);
      });
    }
  }

 private:
  static constexpr uint kWords = kHead / 8;

  Array<const Uint4> queries_;
  float sums_[kLines][kWords]{};
};

}  // namespace ridge::hip
