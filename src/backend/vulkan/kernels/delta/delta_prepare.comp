#version 460
// Convolves one chunk for one value head and makes the operands of chunks.glsl. Eight lanes take a token. Tokens past
// the span's end are zeros that neither decay nor update the state.

#include "params/DeltaPrepare.glsl"
#include "common/prelude.glsl"
#include "delta/chunks.glsl"

writeonly BUFFER_AS(operands, uvec2, operand_quads);

const uint OWN_QUADS = KEY_PADDED / 32;
const uint VECTOR_PITCH = KEY_PADDED / 4 + 2;
const uint PRODUCT_PITCH = CHUNK / 4 + 1;

shared uvec2 vectors[2 * CHUNK * VECTOR_PITCH];   // K, then Q
shared vec4 products[2 * CHUNK * PRODUCT_PITCH];  // K K', which becomes A, then Q K'
shared float log_decays[CHUNK];
shared float running[CHUNK];
shared float strengths[CHUNK];

uint token, lane, first_quad;

// This lane's quads of the `quads` channels from `first` on. The rest are zeros.
#define CONVOLVE(own, span, head, span_token, first, quads)                                               \
  {                                                                                                       \
    uint at = min(span_token, span.rows - 1);                                                             \
    UNROLL(i, own.length()) own[i] = present_terms(span, head, at, first + min(i * 8 + lane, quads - 1)); \
    if (at < TAPS - 1) {                                                                                  \
      UNROLL(i, own.length()) own[i] += past_terms(span, head, at, first + min(i * 8 + lane, quads - 1)); \
    }                                                                                                     \
    UNROLL(i, own.length()) own[i] = at == span_token && i * 8 + lane < quads ? silu(own[i]) : vec4(0);   \
  }

// Writes this token's key (which = 0) or query (1), of length 1: as it is to shared memory, and scaled as a reader.
void prepare_vector(Span span, uint head, uint span_token, uint which, float reader_factor) {
  vec4 own[OWN_QUADS];
  CONVOLVE(own, span, head, span_token, (1 - which) * KEY_QUADS, KEY_QUADS);
  float squares = 0;
  UNROLL(i, OWN_QUADS) squares += dot(own[i], own[i]);
  float factor = inverse_length(cluster_sum(squares, 8));
  uint row = which * CHUNK + token;
  UNROLL(i, OWN_QUADS) {
    vectors[row * VECTOR_PITCH + i * 8 + lane] = pack_halves(own[i] * factor);
    operand_quads[first_quad + (READERS + row * KEY_PADDED) / 4 + i * 8 + lane] =
        pack_halves(own[i] * (factor * reader_factor));
  }
}

void multiply_vectors() {
  const uint ACROSS = CHUNK / SIZE;
  for (uint tile = gl_SubgroupID; tile < 2 * ACROSS * ACROSS; tile += SUBGROUPS) {
    uint row = tile / ACROSS * SIZE;
    uint column = tile % ACROSS * SIZE;
    Matrix(float, SIZE, SIZE, Accumulator) sum = Matrix(float, SIZE, SIZE, Accumulator)(0);
    UNROLL(i, KEY_PADDED / SIZE) {
      Matrix(float16_t, SIZE, SIZE, A) left;
      Matrix(float16_t, SIZE, SIZE, B) right;
      coopMatLoad(left, vectors, row * VECTOR_PITCH + i * SIZE / 4, VECTOR_PITCH, ROW_MAJOR);
      coopMatLoad(right, vectors, column * VECTOR_PITCH + i * SIZE / 4, VECTOR_PITCH, COLUMN_MAJOR);
      sum = coopMatMulAdd(left, right, sum);
    }
    coopMatStore(sum, products, row * PRODUCT_PITCH + column / 4, PRODUCT_PITCH, ROW_MAJOR);
  }
}

// A thread turns four tokens by four key values.
void write_writers() {
  if (token * 4 >= KEY_PADDED) return;
  mat4 block;
  UNROLL(i, 4) {
    uint source = lane * 4 + i;
    block[i] = unpack_halves(vectors[source * VECTOR_PITCH + token]) * exp(running[CHUNK - 1] - running[source]);
  }
  block = transpose(block);
  UNROLL(i, 4) operand_quads[first_quad + (WRITERS + (token * 4 + i) * CHUNK) / 4 + lane] = pack_halves(block[i]);
}

void decay_products() {
  uvec4 earlier = lane * 4 + uvec4(0, 1, 2, 3);
  vec4 decays;
  UNROLL(i, 4) decays[i] = earlier[i] <= token ? exp(running[token] - running[earlier[i]]) : 0;
  uint at = token * PRODUCT_PITCH + lane;
  products[at] *= decays * strengths[token] * vec4(notEqual(earlier, uvec4(token)));
  operand_quads[first_quad + (MIXERS + (CHUNK + token) * CHUNK) / 4 + lane] =
      pack_halves(products[CHUNK * PRODUCT_PITCH + at] * decays);
}

// One thread solves for one row of the inverse, from its last entry back.
void invert(uint row) {
  vec4 inverse[CHUNK / 4];
  UNROLL(i, CHUNK / 4) inverse[i] = vec4(equal(i * 4 + uvec4(0, 1, 2, 3), uvec4(row)));
  UNROLL(step, CHUNK - 1) {
    uint k = CHUNK - 1 - step;
    float known = inverse[k / 4][k % 4];
    UNROLL(i, CHUNK / 4)
      if (i * 4 < k) inverse[i] -= known * products[k * PRODUCT_PITCH + i];
  }
  UNROLL(i, CHUNK / 4)
    UNROLL(c, 4) inverse[i][c] *= strengths[i * 4 + c];
  UNROLL(i, CHUNK / 8) {
    operands[first_quad / 2 + (MIXERS + row * CHUNK) / 8 + i] =
        uvec4(pack_halves(inverse[2 * i]), pack_halves(inverse[2 * i + 1]));
  }
}

void main() {
  uint head = gl_WorkGroupID.x;
  uint chunk = gl_WorkGroupID.y;
  Span span = spans[gl_WorkGroupID.z];
  if (chunk * CHUNK >= span.rows) return;
  token = thread_index() / 8;
  lane = thread_index() % 8;
  uint record = chunk_record(gl_WorkGroupID.z, span, chunk, head);
  first_quad = record * (OPERAND_HALVES / 4);
  uint span_token = chunk * CHUNK + token;
  bool present = span_token < span.rows;

  if (lane == 0) {
    log_decays[token] = present ? log_decay(span.first_row + span_token, head) : 0;
    strengths[token] = present ? update_strength(span.first_row + span_token, head) : 0;
  }
  vec4 values[VALUE_PADDED / 32];
  CONVOLVE(values, span, head, span_token, 2 * KEY_QUADS, VALUE_SIZE / 4);
  UNROLL(i, VALUE_PADDED / 32) chunk_values[(record * CHUNK + token) * (VALUE_PADDED / 4) + i * 8 + lane] = values[i];
  barrier();

  float sum = 0;
  UNROLL(i, 4) sum += i * 8 + lane <= token ? log_decays[i * 8 + lane] : 0;
  sum = cluster_sum(sum, 8);
  if (lane == 0) running[token] = sum;
  if (thread_index() == THREADS - 1) chunk_decays[record] = exp(sum);
  [[dont_unroll]] for (uint which = 0; which < 2; ++which) {
    prepare_vector(span, head, span_token, which, which == 0 ? -exp(sum) : exp(sum));
  }
  barrier();

  multiply_vectors();
  write_writers();
  barrier();
  decay_products();
  barrier();
  if (thread_index() < CHUNK) invert(thread_index());
}
