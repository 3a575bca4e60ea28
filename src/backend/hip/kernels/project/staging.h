#pragma once

// Brings one step of a tiled product's operands to registers (fetch), and from there to shared memory (stage). A step
// is one run of 64 bytes of each row.

#include "backend/hip/kernels/project/operand.h"
#include "backend/hip/kernels/project/row_decoding.h"

namespace ridge::hip {

// A step of so many rows, in shared memory. The padding keeps the words that neighbouring threads copy in different
// banks, and the exchange of rows does that for the rows that neighbouring lanes multiply.
template <uint kRows>
class Stage {
 public:
  // `first` is a multiple of 16.
  DEVICE Uint4& at(uint first, uint row, uint word) { return words_[word][first + (row ^ (row >> 2 & 2))]; }

 private:
  Uint4 words_[kRunWords][kRows + 2];
};

// The scales of a step's blocks, if they have any: weight = scale * code + shift.
template <uint kTokens, uint kRows, uint kBlocks>
struct StagedTerms {
  alignas(16) float row_scales[kBlocks][kRows];
  float row_shifts[kBlocks][kRows];
  Float2 tokens[kBlocks][kTokens];  // the scale, and the sum of the rounded values
};

// Copies an operand's rows. Four neighbouring threads take a row.
template <uint kRows, uint kThreads>
class RowCopier {
 public:
  // source_row(i) says where the operand has row i.
  template <class SourceRow>
  DEVICE RowCopier(params::In operand, uint row_words, SourceRow source_row) : words_(array_of<Uint4>(operand)) {
    UNROLL(turn, kTurns) {
      const uint row = (turn * kTurnRows + thread_index() / kRunWords) % kRows;
      firsts_[turn] = operand_word(source_row(row), thread_index() % kRunWords, row_words);
    }
  }

  DEVICE void fetch(uint step) {
    UNROLL(turn, kTurns) fetched_[turn] = words_[firsts_[turn] + step * kRunWords * 32];
  }

  DEVICE void stage(Stage<kRows>& stage) const {
    if (kRows < kTurnRows && thread_index() >= kRows * kRunWords) return;
    UNROLL(turn, kTurns)
      stage.at(turn * kTurnRows, thread_index() / kRunWords, thread_index() % kRunWords) = fetched_[turn];
  }

 private:
  static constexpr uint kTurnRows = kThreads / kRunWords;
  static constexpr uint kTurns = ceil_div(kRows, kTurnRows);

  Array<const Uint4> words_;
  uint firsts_[kTurns];
  Uint4 fetched_[kTurns];
};

// Copies tokens and the terms of their blocks, of which a step has kBlocks.
template <uint kTokens, uint kThreads, uint kBlocks>
class BlockwiseTokens {
 public:
  template <class SourceRow>
  DEVICE BlockwiseTokens(params::In operand, params::In terms, uint row_words, SourceRow source_row)
      : codes_(operand, row_words, source_row),
        terms_(array_of<Float2>(terms)),
        first_(operand_terms(source_row(thread_index() % kTokens), thread_index() / kTokens % kBlocks,
                             row_words / kRunWords * kBlocks)) {}

  DEVICE void fetch(uint step) {
    codes_.fetch(step);
    fetched_ = terms_[first_ + step * kBlocks * 32];
  }

  DEVICE void stage(Stage<kTokens>& codes, Float2 (&terms)[kBlocks][kTokens]) const {
    codes_.stage(codes);
    if (thread_index() < kTokens * kBlocks) terms[thread_index() / kTokens][thread_index() % kTokens] = fetched_;
  }

 private:
  static_assert(kTokens * kBlocks <= kThreads);

  RowCopier<kTokens, kThreads> codes_;
  Array<const Float2> terms_;
  uint first_;
  Float2 fetched_;
};

// Fetches a bank's blocks, of which a step has kBlocks in each row. A wave keeps to one tile, and a lane to one row.
template <uint kRows, uint kThreads, uint kBlocks>
class BlockFetcher {
 public:
  // open(i) gives the reader of the workgroup's tile i.
  template <class Open>
  DEVICE explicit BlockFetcher(Open open) : reader_(open(wave_index() % (kRows / 32))) {}

  DEVICE static uint row() { return thread_index() % kRows; }

  DEVICE void fetch(uint step) {
    with_reader([&](const TileReader& reader) INLINED {
      const uint lane = fresh_lane();
      UNROLL(turn, kTurns) fetched_[turn].fetch(reader, lane, index_of(step, turn));
    });
  }

  // Calls use(reader, fetched block, its index in the row, its index in the step).
  template <class Use>
  DEVICE void for_each(uint step, Use use) const {
    with_reader([&](const TileReader& reader) INLINED {
      UNROLL(turn, kTurns) use(reader, fetched_[turn], index_of(step, turn), block_of(turn));
    });
  }

 private:
  static constexpr uint kTurns = kRows * kBlocks / kThreads;
  static_assert(kThreads % kRows == 0 && kTurns * kThreads == kRows * kBlocks);

  // The types of the commonest files skip the general decoder's many branches.
  template <class Use>
  DEVICE void with_reader(Use use) const {
    using enum WeightType;
    with_type<Q4_K, Q6_K, Q8_0, F16>(reader_.afresh(), use, use);
  }

  DEVICE static uint block_of(uint turn) {
    return (kThreads == kRows ? 0 : wave_index() / (kRows / 32)) * kTurns + turn;
  }

  // Past the row's end the last block repeats, and the tokens are zero.
  DEVICE uint index_of(uint step, uint turn) const {
    return min(step * kBlocks + block_of(turn), reader_.blocks() - 1);
  }

  TileReader reader_;
  FetchedBlock fetched_[kTurns];
};

}  // namespace ridge::hip
