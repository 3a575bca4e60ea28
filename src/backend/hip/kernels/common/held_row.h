#pragma once

// A row that a workgroup goes through several times, with a thread for each quad in turn.

#include "backend/hip/kernels/common/reduce.h"

namespace ridge::hip {

// load(quad) gives a thread's inputs. Those of the first kTurns turns are requested at once and stay in registers, so
// that a decoding step waits for memory once. The rest of a longer row is read again in each pass, so only the last
// pass may change it.
template <uint kTurns, class Load>
class HeldRow {
 public:
  DEVICE HeldRow(uint quads, uint threads, Load load) : quads_(quads), threads_(threads), load_(load) {
    UNROLL(turn, kTurns) {
      if (const uint quad = turn * threads + thread_index(); quad < quads) held_[turn] = load(quad);
    }
  }

  // Calls visit(quad, inputs).
  template <class Visit>
  DEVICE void for_each(Visit visit) const {
    UNROLL(turn, kTurns) {
      if (const uint quad = turn * threads_ + thread_index(); quad < quads_) visit(quad, held_[turn]);
    }
#pragma nounroll
    for (uint quad = kTurns * threads_ + thread_index(); quad < quads_; quad += threads_) visit(quad, load_(quad));
  }

  // Over the row's values, of which term(inputs) gives the sum for four.
  template <class Term>
  DEVICE float mean(Term term) const {
    float sum = 0;
    for_each([&](uint, const auto& inputs) INLINED { sum += term(inputs); });
    return workgroup_sum(sum, threads_) / (4 * quads_);
  }

 private:
  uint quads_;
  uint threads_;
  Load load_;
  decltype(load_(0)) held_[kTurns];
};

template <uint kTurns, class Load>
DEVICE HeldRow<kTurns, Load> hold_row(uint quads, uint threads, Load load) {
  return {quads, threads, load};
}

}  // namespace ridge::hip
