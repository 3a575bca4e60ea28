// The chunked form. With g the running sum of log decays within a chunk, and S the state before it:
//
//   U = T (V - diag(e^g) K S)     T = (I + A)^-1 diag(beta),  A[i][j] = beta[i] e^(g[i] - g[j]) k[i].k[j] for j < i
//   O = diag(e^g) Q S + P U       P[i][j] = e^(g[i] - g[j]) q[i].k[j] for j <= i
//   S = e^g[last] S + W' U        W[j] = e^(g[last] - g[j]) k[j]
//
// delta_prepare makes everything that S does not enter, for all chunks at once; delta_scan is the rest.

#include "delta/layer.glsl"

// A chunk's f16 operands for one head, in halves from its start.
const uint READERS = 0;                           // [2 CHUNK][KEY_PADDED]: -e^g K, then e^g Q
const uint MIXERS = 2 * CHUNK * KEY_PADDED;       // [2 CHUNK][CHUNK]: T, then P
const uint WRITERS = MIXERS + 2 * CHUNK * CHUNK;  // [KEY_PADDED][CHUNK]: W'
const uint OPERAND_HALVES = WRITERS + KEY_PADDED * CHUNK;

BUFFER(vec4, chunk_values);
BUFFER(uvec4, operands);
BUFFER(float, chunk_decays);

uint chunk_record(uint span_index, Span span, uint chunk, uint head) {
  return (first_tile_of_span(span_index, span.first_row, CHUNK) + chunk) * VALUE_HEADS + head;
}
