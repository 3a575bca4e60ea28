// What every step of the delta rule shares: the layer's shape, its state and its convolution.
//
// A slot holds, for each value head, S as [value][key], padded with zeros, and then the head's own copy of the last
// inputs of its query, key and value channels. So no two heads share any state.

#include "common/batch.glsl"

const uint KEY_PADDED = (KEY_SIZE + 63) / 64 * 64;
const uint VALUE_PADDED = (VALUE_SIZE + 31) / 32 * 32;
const uint KEY_QUADS = KEY_SIZE / 4;
const uint HEAD_QUADS = 2 * KEY_QUADS + VALUE_SIZE / 4;
const uint LAYER_QUADS = 2 * KEY_HEADS * KEY_QUADS + VALUE_HEADS * VALUE_SIZE / 4;
const uint MATRIX_QUADS = VALUE_PADDED * KEY_PADDED / 4;

BUFFER(Span, spans);
BUFFER(vec4, mixed_sources);
BUFFER(vec4, gate_sources);
BUFFER(float, alpha_sources);
BUFFER(float, beta_sources);
BUFFER(vec4, constants);
BUFFER(vec4, states);
BUFFER(vec4, results);

uint state_start(Span span, uint head) {
  return (span.slot * VALUE_HEADS + head) * (MATRIX_QUADS + (TAPS - 1) * HEAD_QUADS);
}

uint history_index(Span span, uint head, uint age, uint quad) {
  return state_start(span, head) + MATRIX_QUADS + age * HEAD_QUADS + quad;
}

// `quad` counts through a value head's query, key and value channels.
uint layer_quad(uint head, uint quad) {
  uint key_head = GROUPED_HEADS ? head / (VALUE_HEADS / KEY_HEADS) : head % KEY_HEADS;
  if (quad < KEY_QUADS) return key_head * KEY_QUADS + quad;
  if (quad < 2 * KEY_QUADS) return (KEY_HEADS + key_head - 1) * KEY_QUADS + quad;
  return 2 * (KEY_HEADS - 1) * KEY_QUADS + head * (VALUE_SIZE / 4) + quad;
}

// Entry `at` of the history followed by the span's inputs.
vec4 window(Span span, uint head, uint at, uint quad) {
  if (at >= TAPS - 1)
    return mixed_sources[row_start(mixed, span.first_row + at - (TAPS - 1)) / 4 + layer_quad(head, quad)];
  return span.position == 0 ? vec4(0) : states[history_index(span, head, at, quad)];
}

vec4 tap_weights(uint head, uint tap, uint quad) { return constants[tap * LAYER_QUADS + layer_quad(head, quad)]; }

// Only when nothing will convolve these channels again.
void advance_history(Span span, uint head, uint quad) {
  vec4 kept[TAPS - 1];
  UNROLL(age, TAPS - 1) kept[age] = window(span, head, span.rows + age, quad);
  UNROLL(age, TAPS - 1) states[history_index(span, head, age, quad)] = kept[age];
}

float log_decay(uint row, uint head) {
  vec2 terms = constants[TAPS * LAYER_QUADS + VALUE_SIZE / 4 + head].xy;
  float x = alpha_sources[row_start(alpha, row) + head] + terms.y;
  // log(1 + small) would lose the digits that set how long a head remembers.
  float small = exp(-abs(x));
  return terms.x *
         (max(x, 0) + (small < 0.03 ? small * (1 - small * (0.5 - small * (1.0 / 3 - small / 4))) : log(1 + small)));
}

float update_strength(uint row, uint head) { return sigmoid(beta_sources[row_start(beta, row) + head]); }

float inverse_length(float squares) { return inversesqrt(squares + 1e-6); }

// The norm's weight times the gate.
vec4 output_factors(uint row, uint head, uint quad) {
  vec4 z = gate_sources[(row_start(gate, row) + head * VALUE_SIZE) / 4 + quad];
  return constants[TAPS * LAYER_QUADS + quad] * (SIGMOID_GATE ? sigmoid(z) : silu(z));
}

uint result_index(uint row, uint head, uint quad) { return (row_start(result, row) + head * VALUE_SIZE) / 4 + quad; }

// `x` is S'q for a query of length 1, and `squares` its sum of squares over the head.
vec4 normed(vec4 x, float squares, vec4 factors) {
  return x * inversesqrt(squares / VALUE_SIZE + epsilon * KEY_SIZE) * factors;
}
