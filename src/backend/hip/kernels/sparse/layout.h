#pragma once

// What the steps of sparse attention agree on. A block's address is its page times kPageBlocks, plus its place there.
//
//   cells       [address][cache head][keys, values], so that a block is one piece to gather, cache or copy
//   block keys  [page][8 numbers][block of the page] f16, so that threads that score neighbours read neighbours
//   selection   [row of the round][budget + 1] addresses, by rising position; the open block comes last
//
// In f16 a block's keys are [token][padded head], and its values [padded head][token]: transposed, as matrix units want
// them. In q8 they are bytes with 128 added, the values' as [pair of numbers][token][2]. Their f16 scales follow, as
// [token][32 numbers] and as [32 numbers][token].

#include "backend/gpu/params/sparse.h"
#include "backend/hip/kernels/attention/layout.h"

namespace ridge::hip {

using params::kSparseRows;

inline constexpr uint kBlockTokens = 4;
inline constexpr uint kPageBlocks = kPageTokens / kBlockTokens;

// The working set is direct-mapped. A selected block that lies there is named by its line and this bit.
inline constexpr uint kResident = 0x80000000;
inline constexpr uint kNoAddress = 0xFFFFFFFF;

// In words of 16 bytes.
struct CellLayout {
  uint padded;
  bool coded;
  uint kv_heads;

  DEVICE constexpr uint number_words() const { return coded ? padded / 4 : padded / 2; }
  DEVICE constexpr uint side_words() const { return number_words() + (coded ? padded / 64 : 0); }
  DEVICE uint block_words() const { return kv_heads * 2 * side_words(); }
  DEVICE uint keys_of(uint address, uint head) const { return address * block_words() + head * 2 * side_words(); }
};

DEVICE uint exchange(uint& word, uint value) {
  return __scoped_atomic_exchange_n(&word, value, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}

DEVICE CellLayout cell_layout(const params::SparseConstants& layer) {
  return {padded_head(layer.head_size), bool(layer.coded), layer.kv_heads};
}

template <class Params>
DEVICE NumberedSpan numbered_span(const Params& call, uint row) {
  return numbered_span(call.buffers.batch.spans, call.buffers.batch.rows, row);
}

template <class Params>
DEVICE uint block_address(const Params& call, const NumberedSpan& span, uint block) {
  const auto pages = constants_of<uint>(call.buffers.batch.pages).from(span.index * call.arguments.table_pages);
  return pages[block / kPageBlocks] * kPageBlocks + block % kPageBlocks;
}

DEVICE uint block_key_word(const params::SparseConstants& layer, uint address, uint word) {
  return (address / kPageBlocks * (layer.index_size / 8) + word) * kPageBlocks + address % kPageBlocks;
}

DEVICE uint selected_keys(const params::SparseConstants& layer, uint position) {
  return min((position + 1) / kBlockTokens, layer.budget) * kBlockTokens + (position + 1) % kBlockTokens;
}

// The first row of a cache head's partial results. Those of the other splits follow.
DEVICE uint first_partial(const params::SparseConstants& layer, uint round_row, uint head, uint splits) {
  return (round_row * layer.kv_heads + head) * splits * kSparseRows;
}

}  // namespace ridge::hip
