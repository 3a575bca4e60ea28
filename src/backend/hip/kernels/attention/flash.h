#pragma once

// Flash attention: a tile of queries meets keys a run at a time, with a running softmax in registers. The result is
// left unnormalised, with its peak and its sum of weights, to be joined with those of other splits of the keys.

#include "backend/hip/kernels/common/matrix.h"

#if HAS_MATRICES
#include "backend/hip/kernels/attention/matrix_tile.h"
#else
#include "backend/hip/kernels/attention/dot_tile.h"
#endif

namespace ridge::hip {

// Positions of keys.
struct KeyRange {
  uint begin;
  uint end;

  // In whole runs.
  DEVICE KeyRange share(uint index, uint count) const {
    const uint size = ceil_div(excess(end, begin), count * kRunTokens) * kRunTokens;
    return {begin + index * size, min(begin + (index + 1) * size, end)};
  }
};

// Each starts at a tile's first row.
struct PartialResults {
  Array<float> partials;
  Array<Float2> statistics;
};

template <uint kHead, uint kRows, uint kThreads>
class Flash {
#if HAS_MATRICES
  using Tile = MatrixTile<kHead, kRows, kThreads>;
#else
  using Tile = DotTile<kHead, kRows, kThreads>;
#endif
  using Scores = Tile::Scores;
  using Weights = Tile::Weights;
  static constexpr uint kLines = Tile::kLines;

 public:
  // visible(row) gives the keys that a used row sees.
  template <class Visible>
  DEVICE Flash(Array<const Uint4> queries, uint head_size, uint used_rows, Visible visible)
      : tile_(queries), factor_(kLog2E * inverse_sqrt(float(head_size))), used_rows_(used_rows) {
    UNROLL(line, kLines) {
      const KeyRange keys = visible(min(Tile::row(line), used_rows - 1));
      lines_[line] = {.lead = Tile::first_key() - keys.begin, .count = is_used(line) ? keys.end - keys.begin : 0};
    }
  }

  // Keys and values each travel to registers while the others are multiplied. locate(position) tells the reader where
  // a run lies.
  template <class Reader, class Locate>
  DEVICE void attend(Reader& reader, KeyRange keys, Locate locate) {
    SHARED typename Reader::OwnStage stage;
    if (keys.begin >= keys.end) return;
    auto run = locate(keys.begin);
    reader.fetch_keys(run);
#pragma nounroll
    for (uint first = keys.begin; first < keys.end; first += kRunTokens) {
      const bool last = first + kRunTokens >= keys.end;
      reader.stage_keys(stage);
      reader.fetch_values(run);
      run = locate(last ? first : first + kRunTokens);
      const bool wave_sees = sees_any(first);
      barrier();
      Weights weights;
      if (wave_sees) {
        const Scores scores = tile_.score(stage);
        if (!Tile::kSharesRows) weights = weigh(masked(scores, first));
      }
      if (stage.kTakesTurns) barrier();
      reader.stage_values(stage, keys.end - first);
      if (!last) reader.fetch_keys(run);
      barrier();
      if (wave_sees) {
        if constexpr (Tile::kSharesRows) weights = weigh(masked(Tile::joined_scores(), first));
        tile_.add_values(stage, weights);
      }
      if (stage.kTakesTurns) barrier();
    }
  }

  DEVICE void store(const PartialResults& results) {
    UNROLL(line, kLines) {
      const float weight = Tile::across_row(lines_[line].weight, [](float a, float b) INLINED { return a + b; });
      if (!is_used(line)) continue;
      float* sums = own_sums(results, line);
      tile_.change_sums(line, [&](float sum, uint offset) INLINED { return sums[offset] = sum; });
      if (Tile::leads() && Tile::first_key() == 0) results.statistics[Tile::row(line)] = {lines_[line].peak, weight};
    }
  }

  // With each lane's share of the weights too, a later pass goes on from exactly where this one stopped.
  DEVICE void store_shares(Array<float> shares) const {
    if (Tile::leads())
      UNROLL(line, kLines) shares[Tile::softmax_lane() * kLines + line] = lines_[line].weight;
  }

  DEVICE void resume(const PartialResults& results, Array<float> shares) {
    UNROLL(line, kLines) {
      const float* sums = own_sums(results, line);
      tile_.change_sums(line, [&](float /*sum*/, uint offset) INLINED { return sums[offset]; });
      lines_[line].peak = results.statistics[Tile::row(line)].x;
      lines_[line].weight = shares[Tile::softmax_lane() * kLines + line];
    }
  }

 private:
  // One of the rows of which a lane has a share.
  struct Line {
    uint lead;   // from the oldest key that the row sees to this lane's key in a run at position 0
    uint count;  // of the keys that it sees
    float peak = kUnseen;
    float weight = 0;  // this lane's share
  };

  DEVICE bool is_used(uint line) const { return Tile::row(line) < used_rows_; }

  static DEVICE float* own_sums(const PartialResults& results, uint line) {
    return &results.partials[Tile::row(line) * padded_head(kHead) + Tile::first_number()];
  }

  // For any used row of the wave.
  template <class Condition>
  DEVICE bool any_line(Condition condition) const {
    uint lanes = 0;
    UNROLL(line, kLines) lanes |= ballot(condition(line)) & ballot(lines_[line].count > 0);
    return lanes != 0;
  }

  // From a lane's first key to its last.
  static DEVICE uint reach() { return Tile::key_offset(Tile::kScores - 1); }

  DEVICE bool sees_any(uint first) const {
    return any_line([&](uint line)
                        INLINED { return first + reach() + lines_[line].lead < lines_[line].count + reach(); });
  }

  DEVICE Scores masked(Scores scores, uint first) const {
    const auto hides = [&](uint line) INLINED {
      const uint nearest = first + lines_[line].lead;
      return max(nearest, nearest + reach()) >= lines_[line].count;
    };
    if (!any_line(hides)) return scores;
    UNROLL(i, Tile::kScores) {
      const Line& line = lines_[Tile::line_of(i)];
      scores[i] = first + line.lead + Tile::key_offset(i) < line.count ? scores[i] : 1000 * kUnseen;
    }
    return scores;
  }

  // A peak follows the scores only when they pass it by a factor of 256, so the sums are seldom rescaled.
  DEVICE void follow_peaks(Scores scores) {
    constexpr float kLeeway = 8;
    float highest[kLines];
    UNROLL(line, kLines) highest[line] = 1000 * kUnseen;
    UNROLL(i, Tile::kScores) highest[Tile::line_of(i)] = max(highest[Tile::line_of(i)], scores[i]);
    if (!any_line([&](uint line) INLINED { return highest[line] * factor_ > lines_[line].peak + kLeeway; })) return;
    UNROLL(line, kLines) {
      Line& own = lines_[line];
      const float top = factor_ * Tile::across_row(highest[line], [](float a, float b) INLINED { return max(a, b); });
      const float peak = top > own.peak + kLeeway ? top : own.peak;
      const float rescale = exp2(own.peak - peak);
      own.peak = peak;
      own.weight *= rescale;
      tile_.change_sums(line, [&](float sum, uint /*offset*/) INLINED { return sum * rescale; });
    }
  }

  DEVICE Weights weigh(Scores scores) {
    follow_peaks(scores);
    UNROLL(i, Tile::kScores) {
      Line& line = lines_[Tile::line_of(i)];
      scores[i] = exp2(fma(scores[i], factor_, -line.peak));
      line.weight += scores[i];
    }
    return convert<Weights>(scores);
  }

  Tile tile_;
  float factor_;  // turns a score into a power of two
  uint used_rows_;
  Line lines_[kLines];
};

}  // namespace ridge::hip
