#pragma once

// Carries some columns of one head's S through a span's chunks. A wave keeps 16 columns in f32 registers, as its own
// lines, so each product's sums are the next one's operand without leaving the wave. The waves share only the chunks'
// operands, which they request a whole chunk ahead.

#include "backend/hip/kernels/delta/record.h"

namespace ridge::hip {

inline constexpr uint kScanThreads = 128;

// A chunk's operands, on their way through registers to shared memory.
template <uint kKeys>
class Staging {
 public:
  // As Operands, but the readers' lines are padded so that neighbours lie in different banks.
  struct Staged {
    Uint4 readers[2 * kChunk][kKeys / kWordHalves + 1];
    Uint4 writers[kChunk / kWordHalves][kKeys];
    Uint4 mixers[kMixers][2][kTile];
  };

  DEVICE void fetch(Array<const Uint4> words) {
    const Uint4* own = &words[thread_index()];
    UNROLL(turn, kTurns) {
      if (has_word(turn)) held_[turn] = own[turn * kScanThreads];
    }
  }

  DEVICE void store(Staged& staged) const {
    UNROLL(turn, kTurns) {
      constexpr uint kLine = kKeys / kWordHalves;
      const uint padding = turn < kReaderTurns ? turn * kScanThreads / kLine + thread_index() / kLine : 2 * kChunk;
      if (has_word(turn)) ((Uint4*)&staged)[turn * kScanThreads + thread_index() + padding] = held_[turn];
    }
  }

 private:
  static constexpr uint kWords = sizeof(Operands<kKeys>) / sizeof(Uint4);
  static constexpr uint kTurns = ceil_div(kWords, kScanThreads);
  static constexpr uint kReaderTurns = sizeof(Operands<kKeys>::readers) / sizeof(Uint4) / kScanThreads;

  DEVICE static bool has_word(uint turn) {
    return turn < kWords / kScanThreads || thread_index() < kWords % kScanThreads;
  }

  Uint4 held_[kTurns];
};

// Hands out the staged tiles in the order of their use: for each 16 keys the readers of K and of Q, then the mixers,
// then the early and the late tokens' writers. It reads a few ahead, since there are too few waves to hide the wait.
template <uint kKeys>
class TileQueue {
 public:
  DEVICE explicit TileQueue(const Staging<kKeys>::Staged& staged) : staged_(staged) {
    UNROLL(i, kAhead) ahead_[i] = load(i);
  }

  // With the next tile as the other operand.
  DEVICE FloatSums multiply(Operand own, FloatSums sums) {
    keep_order();
    sums = multiply_halves(own, ahead_[0], sums);
    UNROLL(i, kAhead - 1) ahead_[i] = ahead_[i + 1];
    if (next_ < kReaders + kMixers + 2 * kKeyTiles) ahead_[kAhead - 1] = load(next_++);
    return sums;
  }

 private:
  static constexpr uint kAhead = 4;
  static constexpr uint kKeyTiles = kKeys / kTile;
  static constexpr uint kReaders = 4 * kKeyTiles;

  DEVICE Operand load(uint tile) const {
    return load_operand([&](uint line, uint half) INLINED -> const Uint4& {
      if (tile < kReaders) return staged_.readers[tile % 4 * kTile + line][tile / 4 * 2 + half];
      if (tile < kReaders + kMixers) return staged_.mixers[tile - kReaders][half][line];
      const uint writer = tile - kReaders - kMixers;
      return staged_.writers[writer / kKeyTiles * 2 + half][writer % kKeyTiles * kTile + line];
    });
  }

  const Staging<kKeys>::Staged& staged_;
  Operand ahead_[kAhead];
  uint next_ = kAhead;
};

template <uint kKeys>
class Scan {
 public:
  DEVICE explicit Scan(const Call<params::DeltaScan>& call)
      : buffers_(call.buffers),
        layer_{call.constants.layer, call.buffers.layer, call.arguments},
        span_(layer_.span(group_z())),
        head_(layer_, span_, group_y()),
        first_column_((group_x() * kScanThreads / kLanes + wave_index()) * kTile) {}

  DEVICE void run() {
    SHARED Staged staged;
    const bool has_columns = first_column_ < layer_.padded_values();
    Staging<kKeys> staging;
    FloatSums values[2];
    float decay = 0;
    const auto fetch = [&](uint chunk) INLINED {
      staging.fetch(array_of<const Operands<kKeys>>(buffers_.operands).from(record(chunk)).template as<const Uint4>());
      decay = array_of<float>(buffers_.chunk_decays)[record(chunk)];
      if (has_columns) for_each_value(chunk, [&](uint tile, uint sum, float& v) INLINED { values[tile][sum] = v; });
    };
    fetch(0);
    if (has_columns && span_.position != 0)
      for_each_of_state([&](uint tile, uint sum, float& stored) INLINED { state_[tile][sum] = stored; });
    if (group_x() == 0 && wave_index() < 3) head_.advance_history(Role(wave_index()));

#pragma nounroll
    for (uint chunk = 0; chunk * kChunk < span_.rows; ++chunk) {
      barrier();
      staging.store(staged);
      FloatSums errors[2]{values[0], values[1]}, answers[2]{};
      const float own_decay = decay;
      if ((chunk + 1) * kChunk < span_.rows) fetch(chunk + 1);
      barrier();
      if (!has_columns) continue;
      advance(TileQueue<kKeys>(staged), own_decay, errors, answers);
      for_each_value(chunk, [&](uint tile, uint sum, float& o) INLINED { o = answers[tile][sum]; });
    }
    if (has_columns) for_each_of_state([&](uint tile, uint sum, float& stored) INLINED { stored = state_[tile][sum]; });
  }

 private:
  static constexpr uint kKeyTiles = kKeys / kTile;
  using Staged = Staging<kKeys>::Staged;

  DEVICE uint record(uint chunk) const { return record_of(layer_, group_z(), span_, chunk, group_y()); }

  template <class Visit>
  DEVICE void for_each_value(uint chunk, Visit visit) const {
    float* band = &values_of(layer_, buffers_, record(chunk))[value_index(0, first_column_)];
    UNROLL(tile, 2) {
      UNROLL(sum, 8) visit(tile, sum, (band + sum_line(sum) + sum_place(sum) * kBand)[tile * kTile * kBand]);
    }
  }

  template <class Visit>
  DEVICE void for_each_of_state(Visit visit) const {
    const Array<float> columns = head_.state().template as<float>().from(first_column_ * kKeys);
    UNROLL(tile, kKeyTiles) {
      UNROLL(sum, 8) visit(tile, sum, (&columns[sum_line(sum) * kKeys + sum_place(sum)])[tile * kTile]);
    }
  }

  // `errors` come as V, and `answers` leave as O.
  DEVICE void advance(TileQueue<kKeys> tiles, float decay, FloatSums (&errors)[2], FloatSums (&answers)[2]) {
    UNROLL(k, kKeyTiles) {
      const Operand state = operand_of(state_[k]);
      UNROLL(i, 2) errors[i] = tiles.multiply(state, errors[i]);
      UNROLL(i, 2) answers[i] = tiles.multiply(state, answers[i]);
      state_[k] *= decay;
    }
    const Operand early = operand_of(tiles.multiply(operand_of(errors[0]), 0));
    errors[1] = tiles.multiply(early, errors[1]);
    const Operand late = operand_of(tiles.multiply(operand_of(errors[1]), 0));
    UNROLL(i, 2) answers[i] = tiles.multiply(early, answers[i]);
    answers[1] = tiles.multiply(late, answers[1]);
    UNROLL(k, kKeyTiles) state_[k] = tiles.multiply(early, state_[k]);
    UNROLL(k, kKeyTiles) state_[k] = tiles.multiply(late, state_[k]);
  }

  const params::ChunkBuffers& buffers_;
  Layer layer_;
  params::Span span_;
  Head head_;
  uint first_column_;
  FloatSums state_[kKeyTiles]{};
};

}  // namespace ridge::hip
