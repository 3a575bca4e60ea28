// What the steps of sparse attention agree on. A block's address is its page times PAGE_BLOCKS, plus its place there.
//
//   cells       [address][cache head][keys, values], so that a block is one piece to gather, cache or copy
//   block keys  [page][8 numbers][block of the page] f16, so that threads that score neighbours read neighbours
//   selection   [row of the round][BUDGET + 1] addresses, by rising position; the open block comes last
//
// In f16 a block's keys are [token][PADDED], and its values [PADDED][token]: transposed, as matrix units want them.
// In q8 they are bytes with 128 added, the values' as [pair of numbers][token][2]. Their f16 scales follow, as
// [token][32 numbers] and as [32 numbers][token].

#include "common/batch.glsl"

const uint BLOCK = 4;
const uint PAGE_BLOCKS = PAGE_TOKENS / BLOCK;
const uint PADDED = (HEAD_SIZE + 63) / 64 * 64;

// In words of 16 bytes.
const uint NUMBER_WORDS = CODED ? PADDED / 4 : PADDED / 2;
const uint SIDE_WORDS = NUMBER_WORDS + (CODED ? PADDED / 64 : 0);
const uint BLOCK_WORDS = KV_HEADS * 2 * SIDE_WORDS;
const uint INDEX_WORDS = INDEX_SIZE / 8;

// The working set is direct-mapped. A selected block that lies there is named by its line and this bit.
const uint RESIDENT = 0x80000000u;
uint line_of(uint address) { return address % max(LINES, 1); }

BUFFER(Span, spans);
BUFFER(Row, rows);
BUFFER(uint, pages);

uint position_of(uint row) {
  Span span = spans[rows[row].span];
  return span.position + row - span.first_row;
}

uint address_of(uint span_index, uint block) {
  return pages[span_index * table_pages + block / PAGE_BLOCKS] * PAGE_BLOCKS + block % PAGE_BLOCKS;
}

uint block_key_word(uint address, uint word) {
  return (address / PAGE_BLOCKS * INDEX_WORDS + word) * PAGE_BLOCKS + address % PAGE_BLOCKS;
}

uint selected_keys(uint position) { return min((position + 1) / BLOCK, BUDGET) * BLOCK + (position + 1) % BLOCK; }

// The first of the SPARSE_ROWS partial results.
uint first_partial(uint round_row, uint kv_head, uint split) {
  return ((round_row * KV_HEADS + kv_head) * splits + split) * SPARSE_ROWS;
}
