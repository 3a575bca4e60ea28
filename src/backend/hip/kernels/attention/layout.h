#pragma once

// What the steps of attention agree on.
//
//   queries       [cache head][token][head of its group][padded head] f16: the heads that share keys are rows of one
//                 product
//   keys, values  [page][cache head][run of 32 tokens][slab]
//   partials      [tile][cache head][split][row of the tile][padded head] f32
//
// A head of 512 is stored as two slabs; others are one. In f16 a slab's run of keys is [token][number], and one of
// values is [number][token]: transposed, as matrix units want to read them. codes.h has the other modes' runs.

#include "backend/gpu/params/attention.h"
#include "backend/gpu/params/batch.h"
#include "backend/hip/kernels/common/prelude.h"

namespace ridge::hip {

using params::kPageTokens;

inline constexpr uint kRunTokens = 32;
inline constexpr uint kLargestSlab = 256;

// The peak of a row that has met no key.
inline constexpr float kUnseen = -1e30F;

DEVICE constexpr uint padded_head(uint head_size) { return ceil_div(head_size, 64) * 64; }
DEVICE constexpr uint slabs_of(uint head_size) { return ceil_div(head_size, kLargestSlab); }
DEVICE constexpr uint slab_size(uint head_size) {
  return head_size > kLargestSlab ? kLargestSlab : padded_head(head_size);
}

// Signed, because AMD's scalar unit has no subtraction that stops at zero.
DEVICE uint excess(uint a, uint b) { return max(int(a - b), 0); }

// A span of the batch, with its place among the others.
struct NumberedSpan : params::Span {
  DEVICE NumberedSpan(params::In spans, uint span_index)
      : params::Span(constants_of<params::Span>(spans)[span_index]), index(span_index) {}

  DEVICE uint end() const { return position + rows; }
  DEVICE uint position_of(uint row) const { return position + row - first_row; }

  // Numbers the tiles of all spans without a table: each span adds at most one partial tile.
  DEVICE uint first_tile(uint items_in_row, uint tile_items) const {
    return first_row * items_in_row / tile_items + index;
  }

  uint index;
};

DEVICE NumberedSpan numbered_span(params::In spans, params::In rows, uint row) {
  return {spans, constants_of<params::Row>(rows)[row].span};
}

// A window's pages lie in a ring that the span's slot holds or, while a span that is too long for that runs, in a copy
// of the ring with room for the span after it.
struct Window {
  uint tokens;  // 0 for none

  DEVICE uint first_visible(uint position) const { return tokens == 0 ? 0 : excess(position + 1, tokens); }
  DEVICE uint ring_pages() const { return ceil_div(tokens, kPageTokens) + 1; }
  DEVICE uint ring_page(const NumberedSpan& span, uint page) const {
    return span.slot * ring_pages() + page % ring_pages();
  }
  DEVICE uint copied_page(const NumberedSpan& span, uint page) const {
    const uint first = span.index * (ring_pages() + 2) + span.first_row / kPageTokens;
    return first + page - first_visible(span.position) / kPageTokens;
  }
};

// For a kernel with the window's constants and the page table.
template <class Params>
DEVICE uint page_of(const Params& call, const NumberedSpan& span, uint position) {
  const params::WindowConstants& form = call.constants.window;
  const Window window{form.window};
  const uint page = position / kPageTokens;
  if (form.uncached) return span.first_tile(1, kPageTokens) + page;
  if (form.window == 0 || form.paged)
    return constants_of<uint>(call.buffers.pages)[span.index * call.arguments.table_pages + page];
  return form.on_copy ? window.copied_page(span, page) : window.ring_page(span, page);
}

// Which run of either cache holds the first slab of `position`.
template <class Params>
DEVICE uint run_of(const Params& call, const NumberedSpan& span, uint head, uint position) {
  const params::HeadConstants& heads = call.constants.heads;
  const uint page_head = page_of(call, span, position) * heads.kv_heads + head;
  return (page_head * (kPageTokens / kRunTokens) + position % kPageTokens / kRunTokens) * slabs_of(heads.head_size);
}

// The first row of the partial results of a tile of a span's queries. Those of the other splits follow.
DEVICE uint first_partial(const params::HeadConstants& heads, const NumberedSpan& span, uint tile, uint tile_rows,
                          uint head, uint splits) {
  return ((span.first_tile(heads.group, tile_rows) + tile) * heads.kv_heads + head) * splits * tile_rows;
}

}  // namespace ridge::hip
