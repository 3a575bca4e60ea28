#version 460
// Scores blocks for TOKENS tokens of a span. A thread takes one block, and meets each of its numbers with all those
// tokens' index queries, which lie in shared memory. Sums are f32, because rounding would change the selection.

#include "params/SparseScore.glsl"
#include "common/prelude.glsl"
#include "sparse/layout.glsl"

const uint QUERIES = TOKENS * INDEX_HEADS;
const uint QUADS = INDEX_SIZE / 4;

BUFFER(vec4, index_queries);
BUFFER(uvec4, block_keys);
BUFFER(float, scores);

shared vec4 staged[QUERIES * QUADS];

float products[QUERIES];

void multiply(uint word, uvec4 halves) {
  UNROLL(side, 2) {
    vec4 k = unpack_halves(side == 0 ? halves.xy : halves.zw);
    UNROLL(i, QUERIES) {
      vec4 q = staged[i * QUADS + word * 2 + side];
      UNROLL(j, 4) products[i] = fma(q[j], k[j], products[i]);
    }
  }
}

void main() {
  Span span = spans[gl_WorkGroupID.z];
  uint first = max(first_row, span.first_row) + gl_WorkGroupID.y * TOKENS;
  uint end = min(first + TOKENS, min(end_row, span.first_row + span.rows));
  uint blocks = (span.position + end - span.first_row) / BLOCK;
  if (first >= end || blocks <= BUDGET || gl_WorkGroupID.x * THREADS >= blocks) return;

  uint block = gl_WorkGroupID.x * THREADS + thread_index();
  uint address = address_of(gl_WorkGroupID.z, min(block, blocks - 1));
  for (uint i = thread_index(); i < (end - first) * INDEX_HEADS * QUADS; i += THREADS)
    staged[i] = index_queries[first * INDEX_HEADS * QUADS + i];
  barrier();

  UNROLL(i, QUERIES) products[i] = 0;
  if (TOKENS == 1) {
    UNROLL(word, INDEX_WORDS) multiply(word, block_keys[block_key_word(address, word)]);
  } else {
    [[dont_unroll]] for (uint word = 0; word < INDEX_WORDS; ++word)
      multiply(word, block_keys[block_key_word(address, word)]);
  }
  UNROLL(token, TOKENS) {
    float score = 0;
    UNROLL(head, INDEX_HEADS) score += max(products[token * INDEX_HEADS + head], 0);
    if (first + token < end && block < blocks) scores[(first + token - first_row) * score_pitch + block] = score;
  }
}
