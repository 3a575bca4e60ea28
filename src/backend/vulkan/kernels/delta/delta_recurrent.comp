#version 460
// The whole layer, token by token, in one dispatch: for decoding, and for devices without matrix units.
// A workgroup takes one value head of one span and keeps S in registers, four lanes to a column. Only the rule itself
// is serial: the convolutions before it and the norms after it are done for several tokens together.
//
// VERIFY leaves the slot as it is, and copies the inputs that the state depends on to a journal. KEEP reads the
// accepted rows from there, and computes nothing but the state.

#include "common/prelude.glsl"
#include "delta/layer.glsl"

layout(constant_id = 9) const uint TOKENS = 1;

const uint OWN_QUADS = KEY_PADDED / 16;
const uint VALUE_QUADS = VALUE_SIZE / 4;

shared vec4 convolved[TOKENS * HEAD_QUADS];
shared vec2 rates[TOKENS];  // the decay, and the update's strength
shared float outputs[TOKENS * VALUE_PADDED];
shared float subgroup_squares[TOKENS * SUBGROUPS];

vec4 state[OWN_QUADS];

#if VERIFY
// A row is `mixed`, then alpha and beta, each padded to 32 heads. Heads that share a key write the same values.
layout(binding = 8) writeonly buffer Journal { float journal[]; };
const uint JOURNAL_HEADS = (VALUE_HEADS + 31) / 32 * 32;
const uint JOURNAL_STRIDE = 4 * LAYER_QUADS + 2 * JOURNAL_HEADS;
#endif

void convolve(Span span, uint head, uint first, uint count) {
  for (uint item = thread_index(); item < count * HEAD_QUADS; item += THREADS) {
    uint token = first + item / HEAD_QUADS;
    uint quad = item % HEAD_QUADS;
    convolved[item] = silu(present_terms(span, head, token, quad) + past_terms(span, head, token, quad));
#if VERIFY
    vec4 x = window(span, head, token + TAPS - 1, quad);
    UNROLL(i, 4) journal[(span.first_row + token) * JOURNAL_STRIDE + layer_quad(head, quad) * 4 + i] = x[i];
#endif
  }
  uint token = THREADS - 1 - thread_index();
  if (token >= count) return;
  uint row = span.first_row + first + token;
  rates[token] = vec2(exp(log_decay(row, head)), update_strength(row, head));
#if VERIFY
  uint at = row * JOURNAL_STRIDE + 4 * LAYER_QUADS + head;
  journal[at] = alpha_sources[row_start(alpha, row) + head];
  journal[at + JOURNAL_HEADS] = beta_sources[row_start(beta, row) + head];
#endif
}

// Of the query at 0, or of the key at KEY_QUADS.
vec4 own_quad(uint token, uint first, uint i) {
  uint quad = i * 4 + thread_index() % 4;
  return KEY_SIZE == KEY_PADDED || quad < KEY_QUADS ? convolved[token * HEAD_QUADS + first + quad] : vec4(0);
}

void update(uint token, uint column) {
  vec4 key_terms = vec4(0);
  vec4 recalled = vec4(0);
  UNROLL(i, OWN_QUADS) {
    vec4 key = own_quad(token, KEY_QUADS, i);
    key_terms += key * key;
    recalled += state[i] * key;
  }
  float decay = rates[token].x;
  float key_factor = inverse_length(cluster_sum(total(key_terms), 4));
  float value = column < VALUE_SIZE ? convolved[token * HEAD_QUADS + 2 * KEY_QUADS + column / 4][column % 4] : 0;
  float change = key_factor * rates[token].y * (value - decay * key_factor * cluster_sum(total(recalled), 4));
  UNROLL(i, OWN_QUADS) state[i] = state[i] * decay + own_quad(token, KEY_QUADS, i) * change;
}

void answer(uint token, uint column) {
  vec4 query_terms = vec4(0);
  vec4 sum = vec4(0);
  UNROLL(i, OWN_QUADS) {
    vec4 query = own_quad(token, 0, i);
    query_terms += query * query;
    sum += state[i] * query;
  }
  float x = cluster_sum(total(sum), 4) * inverse_length(cluster_sum(total(query_terms), 4));
  float squares = subgroupAdd(x * x) / 4;
  if (thread_index() % 4 == 0) outputs[token * VALUE_PADDED + column] = x;
  if (subgroupElect()) subgroup_squares[token * SUBGROUPS + gl_SubgroupID] = squares;
}

void main() {
  uint head = gl_WorkGroupID.x;
  Span span = spans[gl_WorkGroupID.y];
  uint thread = thread_index();
  uint column = thread / 4;
  uint own_state = state_start(span, head) + column * (KEY_PADDED / 4) + thread % 4;
  UNROLL(i, OWN_QUADS) state[i] = states[own_state + i * 4];
  if (span.position == 0)
    UNROLL(i, OWN_QUADS) state[i] = vec4(0);

  for (uint first = 0; first < span.rows; first += TOKENS) {
    uint count = min(TOKENS, span.rows - first);
#if !KEEP
    uint own_token = min(thread / VALUE_QUADS, count - 1);
    uint own_row = span.first_row + first + own_token;
    vec4 factors = output_factors(own_row, head, thread % VALUE_QUADS);
#endif
    convolve(span, head, first, count);
    barrier();
#if !VERIFY
    if (first + count == span.rows && thread < HEAD_QUADS) advance_history(span, head, thread);
#endif

    for (uint token = 0; token < count; ++token) {
      update(token, column);
#if !KEEP
      answer(token, column);
#endif
    }
    barrier();

#if !KEEP
    if (thread < count * VALUE_QUADS) {
      vec4 own;
      UNROLL(i, 4) own[i] = outputs[own_token * VALUE_PADDED + thread % VALUE_QUADS * 4 + i];
      float squares = 0;
      UNROLL(i, SUBGROUPS) squares += subgroup_squares[own_token * SUBGROUPS + i];
      store_result(own_row, head, thread % VALUE_QUADS, own, squares, factors);
    }
#endif
  }
#if !VERIFY
  UNROLL(i, OWN_QUADS) states[own_state + i * 4] = state[i];
#endif
}
