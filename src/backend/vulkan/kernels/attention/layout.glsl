// What the three steps of attention agree on.
//
//   queries       [cache head][token][head of its group][PADDED] f16: the heads that share keys are rows of one product
//   keys, values  [page][cache head][run of KEYS tokens][slab]
//
// A head of 512 is too large for shared memory, so it is stored and staged as two slabs; others are one. In f16 a
// slab's run of keys is [token][SLAB], and one of values is [SLAB][token]: transposed, as matrix units want to read
// them. codes.glsl has the other modes' runs.

#include "common/batch.glsl"

const uint PADDED = (HEAD_SIZE + 63) / 64 * 64;
const uint SLABS = (PADDED + 255) / 256;
const uint SLAB = PADDED / SLABS;
const uint KEYS = 32;

BUFFER(Span, spans);

// Which run of either cache holds the first slab of `position`.
uint run_index(uint page, uint head, uint position) {
  return ((page * KV_HEADS + head) * (PAGE_TOKENS / KEYS) + position % PAGE_TOKENS / KEYS) * SLABS;
}

// Which tile of partial results holds a share of the keys for a tile of a span's query rows.
uint partial_tile(uint span_index, Span span, uint tile, uint tile_rows, uint head, uint split, uint splits) {
  return ((first_tile_of_span(span_index, span.first_row * GROUP, tile_rows) + tile) * KV_HEADS + head) * splits +
         split;
}
