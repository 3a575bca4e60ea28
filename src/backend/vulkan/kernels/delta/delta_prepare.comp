#version 460
// Convolves one chunk for one value head and makes the operands of chunks.glsl. A thread convolves one quad for a run
// of tokens, which share most of their inputs. Tokens past the span's end neither decay nor update the state.

#include "params/DeltaPrepare.glsl"
#include "common/prelude.glsl"
#include "delta/chunks.glsl"

writeonly BUFFER_AS(operands, uvec2, operand_quads);

const uint RUN = 8;
const uint RUN_THREADS = 32;  // one for each quad of the largest head
const uint VECTOR_PITCH = KEY_PADDED / 4 + 2;
const uint PRODUCT_PITCH = CHUNK / 4 + 1;

// A line is a token's K or, CHUNK further on, its Q.
shared uvec2 vectors[2 * CHUNK * VECTOR_PITCH];
shared vec4 products[2 * CHUNK * PRODUCT_PITCH];  // K K', which becomes A, then Q K'
shared float squares[2 * CHUNK * 4];              // of each quarter of a line
shared vec2 line_factors[2 * CHUNK];              // that give it length 1, and that make it a reader
shared float log_decays[CHUNK];
shared float running[CHUNK];
shared float strengths[CHUNK];

uint first_quad;
vec4 run[RUN];

// Fills `run` with this thread's quad of the `quads` channels from `first` on, or with zeros if it has none.
void convolve(Span span, uint head, uint first_token, uint first, uint quads) {
  uint quad = first + min(thread_index() % RUN_THREADS, quads - 1);
  vec4 inputs[TAPS - 1 + RUN];
  UNROLL(i, TAPS - 1 + RUN) {
    uint token = min(max(first_token + i, TAPS - 1) - (TAPS - 1), span.rows - 1);
    inputs[i] = mixed_sources[row_start(mixed, span.first_row + token) / 4 + layer_quad(head, quad)];
  }
  if (first_token < TAPS - 1) {
    UNROLL(i, TAPS - 1)
      if (first_token + i < TAPS - 1) inputs[i] = window(span, head, first_token + i, quad);
  }
  UNROLL(i, RUN) run[i] = vec4(0);
  UNROLL(tap, TAPS) {
    vec4 weights = thread_index() % RUN_THREADS < quads ? tap_weights(head, tap, quad) : vec4(0);
    UNROLL(i, RUN) run[i] += weights * inputs[i + tap];
  }
  UNROLL(i, RUN) run[i] = silu(run[i]);
}

void find_line_factors(uint line, uint record) {
  uint token = line % CHUNK;
  float sum = 0, length_squared = 0;
  UNROLL(i, CHUNK) sum += i <= token ? log_decays[i] : 0;
  UNROLL(i, 4) length_squared += squares[4 * line + i];
  line_factors[line] = inverse_length(length_squared) * vec2(1, line < CHUNK ? -exp(sum) : exp(sum));
  if (line < CHUNK) running[token] = sum;
  if (line == CHUNK - 1) chunk_decays[record] = exp(sum);
}

void write_lines(uint first_line, uint quad) {
  UNROLL(i, RUN) {
    uint line = first_line + i;
    vectors[line * VECTOR_PITCH + quad] = pack_halves(run[i] * line_factors[line].x);
    operand_quads[first_quad + (READERS + line * KEY_PADDED) / 4 + quad] = pack_halves(run[i] * line_factors[line].y);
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
void write_writers(uint quad, uint lane) {
  if (quad * 4 >= KEY_PADDED) return;
  mat4 block;
  UNROLL(i, 4) {
    uint source = lane * 4 + i;
    block[i] = unpack_halves(vectors[source * VECTOR_PITCH + quad]) * exp(running[CHUNK - 1] - running[source]);
  }
  block = transpose(block);
  UNROLL(i, 4) operand_quads[first_quad + (WRITERS + (quad * 4 + i) * CHUNK) / 4 + lane] = pack_halves(block[i]);
}

void decay_products(uint token, uint lane) {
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
  uint record = chunk_record(gl_WorkGroupID.z, span, chunk, head);
  first_quad = record * (OPERAND_HALVES / 4);
  uint thread = thread_index();
  uint quad = thread % RUN_THREADS;
  uint first_line = thread / RUN_THREADS * RUN;
  uint first_token = chunk * CHUNK + first_line % CHUNK;

  // Every thread asks, so that these reads wait together with the convolution's.
  uint row = span.first_row + min(chunk * CHUNK + thread % CHUNK, span.rows - 1);
  vec2 rates = vec2(log_decay(row, head), update_strength(row, head));
  convolve(span, head, first_token, first_line < CHUNK ? KEY_QUADS : 0, KEY_QUADS);
  UNROLL(i, RUN) {
    float sum = cluster_sum(dot(run[i], run[i]), 8);
    if (quad % 8 == 0) squares[4 * (first_line + i) + quad / 8] = sum;
  }
  if (thread < CHUNK) {
    bool present = chunk * CHUNK + thread < span.rows;
    log_decays[thread] = present ? rates.x : 0;
    strengths[thread] = present ? rates.y : 0;
  }
  barrier();
  if (thread < 2 * CHUNK) find_line_factors(thread, record);
  barrier();
  if (quad < KEY_PADDED / 4) write_lines(first_line, quad);
  barrier();

  multiply_vectors();
  write_writers(thread / 8, thread % 8);
  barrier();
  decay_products(thread / 8, thread % 8);
  barrier();
  if (thread < CHUNK) {
    invert(thread);
  } else if (first_line >= CHUNK && quad < VALUE_PADDED / 4) {
    convolve(span, head, first_token, 2 * KEY_QUADS, VALUE_SIZE / 4);
    UNROLL(i, RUN) chunk_values[(record * CHUNK + first_line - CHUNK + i) * (VALUE_PADDED / 4) + quad] = run[i];
  }
}
