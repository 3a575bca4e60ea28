#version 460
// The whole layer, token by token, in one dispatch: for a few tokens, and for devices without matrix units.
// A workgroup takes one value head of one span and keeps S in registers, eight lanes to two columns. Only the rule
// itself is serial: the convolutions before it and the norms after it are done for up to TOKENS tokens together.
//
// VERIFY leaves the slot as it is, and copies the inputs that the state depends on to a journal. KEEP reads the
// accepted rows from there, and computes nothing but the state.

#include "params/DeltaRecurrent.glsl"
#include "common/prelude.glsl"
#include "delta/layer.glsl"

const uint OWN_QUADS = KEY_PADDED / 32;
const uint VALUE_QUADS = VALUE_SIZE / 4;
const uint OCTETS = THREADS / 8;

// The convolution gives a thread one quad of channels, for a run of tokens.
const uint RUNS = THREADS / HEAD_QUADS == 0 ? 1 : THREADS / HEAD_QUADS;
const uint RUN = (TOKENS + RUNS - 1) / RUNS;

shared vec4 convolved[TOKENS * 2 * KEY_QUADS];  // a token's query, then its key
shared vec2 values[TOKENS * VALUE_PADDED / 2];  // each gives way to its column's output
shared vec2 rates[TOKENS];                      // the decay, and the update's strength
shared float lengths[TOKENS * 2];               // the inverses, of the query and the key

vec4 state[2 * OWN_QUADS];

#if VERIFY
// A row is `mixed`, then alpha and beta, each padded to 32 heads. Heads that share a key write the same values.
BUFFER(float, journal);
BUFFER_AS(journal, vec4, journal_quads);
const uint JOURNAL_HEADS = (VALUE_HEADS + 31) / 32 * 32;
const uint JOURNAL_STRIDE = 4 * LAYER_QUADS + 2 * JOURNAL_HEADS;
#endif

uint octet() { return thread_index() / 8; }
uint octet_lane() { return thread_index() % 8; }

// Nothing branches before the last read, so all of them overlap.
void convolve_run(Span span, uint head, uint first, uint count, uint own_first, uint quad) {
  vec4 inputs[RUN + TAPS - 1], weights[TAPS];
  UNROLL(i, RUN + TAPS - 1) {
    uint at = first + own_first + i;
    uint token = min(max(at, TAPS - 1) - (TAPS - 1), span.rows - 1);
    inputs[i] = mixed_sources[row_start(mixed, span.first_row + token) / 4 + layer_quad(head, quad)];
    if (i >= TAPS - 1) continue;
    vec4 past = states[history_index(span, head, min(at, TAPS - 2), quad)];
    inputs[i] = mix(inputs[i], mix(past, vec4(0), bvec4(span.position == 0)), bvec4(at < TAPS - 1));
  }
  UNROLL(tap, TAPS) weights[tap] = tap_weights(head, tap, quad);
  UNROLL(i, RUN) {
    uint token = own_first + i;
    if (token >= count) continue;
    vec4 sum = vec4(0);
    UNROLL(tap, TAPS) sum = fma(weights[tap], inputs[i + tap], sum);
    sum = silu(sum);
    if (quad < 2 * KEY_QUADS) {
      convolved[token * 2 * KEY_QUADS + quad] = sum;
    } else {
      values[token * (VALUE_PADDED / 2) + (quad - 2 * KEY_QUADS) * 2] = sum.xy;
      values[token * (VALUE_PADDED / 2) + (quad - 2 * KEY_QUADS) * 2 + 1] = sum.zw;
    }
#if VERIFY
    journal_quads[(span.first_row + first + token) * (JOURNAL_STRIDE / 4) + layer_quad(head, quad)] =
        inputs[i + TAPS - 1];
#endif
  }
}

void convolve(Span span, uint head, uint first, uint count) {
  for (uint item = thread_index(); item < (count + RUN - 1) / RUN * HEAD_QUADS; item += THREADS)
    convolve_run(span, head, first, count, item / HEAD_QUADS * RUN, item % HEAD_QUADS);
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

// Vector 2t is token t's query, and the next is its key.
vec4 own_quad(uint vector, uint i) {
  uint quad = i * 8 + octet_lane();
  return KEY_SIZE == KEY_PADDED || quad < KEY_QUADS ? convolved[vector * KEY_QUADS + quad] : vec4(0);
}

float octet_length(uint vector) {
  vec4 squares = vec4(0);
  UNROLL(i, OWN_QUADS) squares = fma(own_quad(vector, i), own_quad(vector, i), squares);
  return inverse_length(cluster_sum(total(squares), 8));
}

// For one token, each octet works it out rather than wait for another.
float length_of(uint vector) { return TOKENS == 1 ? octet_length(vector) : lengths[vector]; }

vec2 recall(uint vector) {
  vec4 sums[2] = {vec4(0), vec4(0)};
  UNROLL(i, OWN_QUADS)
    UNROLL(j, 2) sums[j] = fma(state[j * OWN_QUADS + i], own_quad(vector, i), sums[j]);
  return vec2(cluster_sum(total(sums[0]), 8), cluster_sum(total(sums[1]), 8));
}

void apply_rule(uint token) {
  uint place = token * (VALUE_PADDED / 2) + octet();
  vec2 value = VALUE_SIZE == VALUE_PADDED || octet() * 2 < VALUE_SIZE ? values[place] : vec2(0);
  float decay = rates[token].x;
  float key_factor = length_of(2 * token + 1);
  vec2 change = key_factor * rates[token].y * (value - decay * key_factor * recall(2 * token + 1));
  UNROLL(i, OWN_QUADS) {
    vec4 key = own_quad(2 * token + 1, i);
    UNROLL(j, 2) state[j * OWN_QUADS + i] = fma(key, vec4(change[j]), state[j * OWN_QUADS + i] * decay);
  }
#if !KEEP
  vec2 answer = recall(2 * token) * length_of(2 * token);
  controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
  if (octet_lane() == 0) values[place] = answer;
#endif
}

#if !KEEP
// The gated norm gives a thread one quad of a token in each turn.
const uint OUTPUT_TURNS = (TOKENS * VALUE_QUADS + THREADS - 1) / THREADS;
vec4 factors[OUTPUT_TURNS];

void fetch_factors(uint first_row, uint head, uint count) {
  UNROLL(turn, OUTPUT_TURNS) {
    uint item = turn * THREADS + thread_index();
    factors[turn] = output_factors(first_row + min(item / VALUE_QUADS, count - 1), head, item % VALUE_QUADS);
  }
}

vec4 output_quad(uint token, uint quad) {
  return vec4(values[token * (VALUE_PADDED / 2) + quad * 2], values[token * (VALUE_PADDED / 2) + quad * 2 + 1]);
}

void store_outputs(uint first_row, uint head, uint count) {
  UNROLL(turn, OUTPUT_TURNS) {
    uint item = turn * THREADS + thread_index();
    uint token = min(item / VALUE_QUADS, count - 1);
    // Eight lanes can share the sum only if they always have the same token.
    const uint SHARERS = VALUE_QUADS % 8 == 0 ? 8 : 1;
    vec4 squares = vec4(0);
    UNROLL(i, VALUE_QUADS / SHARERS) {
      vec4 x = output_quad(token, i * SHARERS + item % SHARERS);
      squares = fma(x, x, squares);
    }
    float sum = cluster_sum(total(squares), SHARERS);
    uint quad = item % VALUE_QUADS;
    if (item < count * VALUE_QUADS)
      store_result(first_row + token, head, quad, output_quad(token, quad), sum, factors[turn]);
  }
}
#endif

void main() {
  uint head = gl_WorkGroupID.x;
  Span span = spans[gl_WorkGroupID.y];
  uint own_state = state_start(span, head) + octet() * (KEY_PADDED / 2) + octet_lane();
  UNROLL(i, 2 * OWN_QUADS) state[i] = states[own_state + i * 8];
  if (span.position == 0)
    UNROLL(i, 2 * OWN_QUADS) state[i] = vec4(0);

  for (uint first = 0; first < span.rows; first += TOKENS) {
    uint count = min(TOKENS, span.rows - first);
#if !KEEP
    fetch_factors(span.first_row + first, head, count);
#endif
    if (first > 0) barrier();
    convolve(span, head, first, count);
    barrier();
#if !VERIFY
    if (first + count == span.rows && thread_index() < HEAD_QUADS) advance_history(span, head, thread_index());
#endif
    if (TOKENS > 1) {
      for (uint vector = octet(); vector < 2 * count; vector += OCTETS) {
        float inverse = octet_length(vector);
        if (octet_lane() == 0) lengths[vector] = inverse;
      }
      barrier();
    }
    for (uint token = 0; token < count; ++token) apply_rule(token);
#if !KEEP
    barrier();
    store_outputs(span.first_row + first, head, count);
#endif
  }
#if !VERIFY
  UNROLL(i, 2 * OWN_QUADS) states[own_state + i * 8] = state[i];
#endif
}
