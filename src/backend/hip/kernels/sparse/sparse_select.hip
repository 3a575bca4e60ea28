// The kernels that choose each token's blocks.

#include "backend/hip/kernels/sparse/layout.h"

namespace ridge::hip {
namespace {

constexpr uint kMostIndexWords = 16;

// Sums are f32, because rounding would change the selection.
DEVICE float index_product(Array<const Float4> query, const Uint4 (&key)[kMostIndexWords], uint words) {
  Float4 sums = 0;
  UNROLL(i, kMostIndexWords) {
    if (i < words)
      sums = fma(query[2 * i + 1], unpack_halves(key[i].zw), fma(query[2 * i], unpack_halves(key[i].xy), sums));
  }
  return total(sums);
}

// The block's key stays in registers. All lanes meet the same query, so AMD's chips read it into scalar registers.
DEVICE void score_block(const Call<params::SparseScore>& call, uint first_row, uint end_row, uint block, uint address,
                        uint words) {
  const params::SparseConstants& layer = call.constants.layer;
  const auto keys = array_of<Uint4>(call.buffers.block_keys);
  Uint4 key[kMostIndexWords];
  UNROLL(i, kMostIndexWords) key[i] = keys.from(min(i, words - 1) * kPageBlocks)[block_key_word(layer, address, 0)];
  auto query = constants_of<Float4>(call.buffers.index_queries).from(first_row * layer.index_heads * words * 2);
  for (uint row = first_row; row < end_row; ++row) {
    float score = 0;
#pragma nounroll
    for (uint head = 0; head < layer.index_heads; ++head, query = query.from(words * 2))
      score += max(index_product(query, key, words), 0);
    array_of<float>(call.buffers.scores).from((row - call.arguments.first_row) * call.arguments.score_pitch)[block] =
        score;
  }
}

constexpr uint kSelectThreads = 512;

// Over the workgroup.
DEVICE uint sum_before(uint value) {
  SHARED uint wave_totals[kSelectThreads / kLanes];
  uint before = 0, all = value;
  UNROLL(bit, 5) {
    const uint other = shuffle_xor(all, 1 << bit);
    before += (lane_index() >> bit & 1) * other;
    all += other;
  }
  barrier();
  if (lane_index() == 0) wave_totals[wave_index()] = all;
  barrier();
  return before + wave_sum(lane_index() < wave_index() ? wave_totals[lane_index()] : 0);
}

// One token's scores. They are not negative, so their bits sort as they do.
class Ranking {
 public:
  // Three histograms, each of the next ten or eleven bits, find the least score that is taken.
  DEVICE Ranking(Array<const Uint4> scores, uint blocks, uint budget)
      : scores_(scores), blocks_(blocks), ties_(budget) {
#pragma nounroll
    for (uint low = 20, high = 31; high > 0; high = low, low -= 10) settle_bits(low, high);
  }

  // Each thread calls list(place, block) for its own stretch of the blocks, so the order is the same on every run.
  template <class List>
  DEVICE void list_best(List list) const {
    const uint stretch = ceil_div(blocks_, kSelectThreads * 4) * 4;
    const uint first = thread_index() * stretch, end = min(first + stretch, blocks_);
    uint better = 0, tied = 0;
    for_each_score(first, end, 4, [&](uint /*block*/, uint score) INLINED {
      better += score > least_;
      tied += score == least_;
    });
    tied = sum_before(tied);
    uint place = sum_before(better) + min(tied, ties_);
    for_each_score(first, end, 4, [&](uint block, uint score) INLINED {
      if (score > least_ || (score == least_ && tied++ < ties_)) list(place++, block);
    });
  }

 private:
  static constexpr uint kOwnBins = 4;

  // Four neighbours at each step.
  template <class Visit>
  DEVICE void for_each_score(uint first, uint end, uint step, Visit visit) const {
    for (uint block = first; block < end; block += step) {
      const Uint4 own = scores_[block / 4] & 0x7FFFFFFF;
      UNROLL(i, 4)
        if (block + i < end) visit(block + i, own[i]);
    }
  }

  DEVICE void settle_bits(uint low, uint high) {
    SHARED Uint4 counts[kSelectThreads];
    SHARED Uint2 found;
    const uint quad = kSelectThreads - 1 - thread_index();
    counts[quad] = 0;
    barrier();
    for_each_score(thread_index() * 4, blocks_, kSelectThreads * 4, [&](uint /*block*/, uint score) INLINED {
      if (score >> high == least_ >> high)
        __scoped_atomic_fetch_add((uint*)counts + ((score ^ least_) >> low), 1, __ATOMIC_RELAXED,
                                  __MEMORY_SCOPE_WRKGRP);
    });
    barrier();
    const Uint4 own = counts[quad].wzyx;
    uint above = sum_before(__builtin_reduce_add(own));
    UNROLL(i, kOwnBins) {
      if (above < ties_ && above + own[i] >= ties_) found = {(quad + 1) * kOwnBins - 1 - i, ties_ - above};
      above += own[i];
    }
    barrier();
    least_ |= found.x << low;
    ties_ = found.y;
  }

  Array<const Uint4> scores_;
  uint blocks_;
  uint least_ = 0;  // the least score that is taken
  uint ties_;       // how many blocks with that score are
};

}  // namespace

// Scores blocks for a few tokens of a span. A thread takes one block.
KERNEL(128) void sparse_score(Call<params::SparseScore> call) {
  const auto& [layer, tokens] = call.constants;
  const NumberedSpan span(call.buffers.batch.spans, group_z());
  const uint first = max(call.arguments.first_row, span.first_row) + group_y() * tokens;
  const uint end = min(first + tokens, min(call.arguments.end_row, span.first_row + span.rows));
  const uint blocks = span.position_of(end) / kBlockTokens;
  const uint block = group_x() * call.threads + thread_index();
  if (first >= end || blocks <= layer.budget || block >= blocks) return;
  const uint address = block_address(call, span, block), words = layer.index_size / 8;
  if (words == kMostIndexWords) return score_block(call, first, end, block, address, kMostIndexWords);
  score_block(call, first, end, block, address, words);
}

// Lists one token's best blocks.
KERNEL(kSelectThreads) void sparse_select(Call<params::SparseSelect> call) {
  const params::SparseConstants& layer = call.constants;
  const uint row = call.arguments.first_row + group_x();
  const NumberedSpan span = numbered_span(call, row);
  const uint seen = span.position_of(row) + 1, blocks = seen / kBlockTokens;
  const auto selection = array_of<uint>(call.buffers.selection).from(group_x() * (layer.budget + 1));
  const auto list = [&](uint place, uint block) INLINED {
    const uint address = block_address(call, span, block);
    selection[place] = address;
    if (layer.lines > 0) exchange(array_of<uint>(call.buffers.claims)[address % layer.lines], address);
  };
  if (thread_index() == 0 && seen % kBlockTokens != 0) list(min(blocks, layer.budget), blocks);
  if (blocks <= layer.budget) {
    for (uint block = thread_index(); block < blocks; block += kSelectThreads) list(block, block);
    return;
  }
  const auto scores = array_of<Uint4>(call.buffers.scores).from(group_x() * call.arguments.score_pitch / 4);
  Ranking(scores, blocks, layer.budget).list_best(list);
}

}  // namespace ridge::hip
