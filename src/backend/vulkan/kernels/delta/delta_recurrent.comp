#version 460
// The layer token by token: for a few tokens, and for devices without matrix units. A workgroup takes COLUMNS of one
// value head of one span, and keeps that part of S in registers, eight lanes to one or two columns. Only the rule
// itself is serial: the convolutions before it and the norms after it are done for up to TOKENS tokens together. Where
// several workgroups share a head, the norm and the history are left to delta_finish.comp.
//
// VERIFY leaves the slot as it is, and copies the inputs that the state depends on to a journal. KEEP reads the
// accepted rows from there, and computes nothing but the state.

#include "params/DeltaRecurrent.glsl"
#include "common/prelude.glsl"
#include "delta/layer.glsl"
#if !KEEP
#include "common/store_rounded.glsl"
BUFFER_AS(results, float, results_by_column);
#endif

const bool WHOLE_HEAD = COLUMNS == VALUE_PADDED;
const uint OWN_COLUMNS = COLUMNS * 8 / THREADS;
const uint CHANNEL_QUADS = WHOLE_HEAD ? HEAD_QUADS : 2 * KEY_QUADS + COLUMNS / 4;
const uint OWN_QUADS = KEY_PADDED / 32;
const uint VALUE_QUADS = VALUE_SIZE / 4;
const uint OCTETS = THREADS / 8;

// The convolution gives a thread one quad of channels, for a run of tokens.
const uint RUNS = THREADS / CHANNEL_QUADS == 0 ? 1 : THREADS / CHANNEL_QUADS;
const uint RUN = (TOKENS + RUNS - 1) / RUNS;

shared vec4 convolved[TOKENS * 2 * KEY_QUADS];  // a token's query, then its key
shared float values[TOKENS * COLUMNS];          // each gives way to its column's output
shared vec2 rates[TOKENS];                      // the decay, and the update's strength
shared float lengths[TOKENS * 2];               // the inverses, of the query and the key

vec4 state[OWN_COLUMNS * OWN_QUADS];

#if VERIFY
// A row is `mixed`, then alpha and beta, each padded to 32 heads. Heads that share a key write the same values.
BUFFER(float, journal);
BUFFER_AS(journal, vec4, journal_quads);
const uint JOURNAL_HEADS = (VALUE_HEADS + 31) / 32 * 32;
const uint JOURNAL_STRIDE = 4 * LAYER_QUADS + 2 * JOURNAL_HEADS;
#endif

uint first_column() { return WHOLE_HEAD ? 0 : gl_WorkGroupID.z * COLUMNS; }
uint octet() { return thread_index() / 8; }
uint octet_lane() { return thread_index() % 8; }

// Nothing branches before the last read, so all of them overlap.
void convolve_run(Span span, uint head, uint first, uint count, uint own_first, uint channels) {
  uint quad = channels < 2 * KEY_QUADS ? channels : channels + first_column() / 4;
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
      UNROLL(j, 4) values[token * COLUMNS + (channels - 2 * KEY_QUADS) * 4 + j] = sum[j];
    }
#if VERIFY
    journal_quads[(span.first_row + first + token) * (JOURNAL_STRIDE / 4) + layer_quad(head, quad)] =
        inputs[i + TAPS - 1];
#endif
  }
}

void convolve(Span span, uint head, uint first, uint count) {
  for (uint item = thread_index(); item < (count + RUN - 1) / RUN * CHANNEL_QUADS; item += THREADS)
    convolve_run(span, head, first, count, item / CHANNEL_QUADS * RUN, item % CHANNEL_QUADS);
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

// For each of the octet's columns.
vec2 recall(uint vector) {
  vec2 recalled = vec2(0);
  UNROLL(j, OWN_COLUMNS) {
    vec4 sums = vec4(0);
    UNROLL(i, OWN_QUADS) sums = fma(state[j * OWN_QUADS + i], own_quad(vector, i), sums);
    recalled[j] = cluster_sum(total(sums), 8);
  }
  return recalled;
}

void update(uint token, vec2 recalled) {
  float decay = rates[token].x;
  float key_factor = length_of(2 * token + 1);
  UNROLL(j, OWN_COLUMNS) {
    uint column = octet() * OWN_COLUMNS + j;
    float value = VALUE_SIZE == VALUE_PADDED || column < VALUE_SIZE ? values[token * COLUMNS + column] : 0;
    float change = key_factor * rates[token].y * (value - decay * key_factor * recalled[j]);
    UNROLL(i, OWN_QUADS) {
      state[j * OWN_QUADS + i] = fma(own_quad(2 * token + 1, i), vec4(change), state[j * OWN_QUADS + i] * decay);
    }
  }
}

void answer(uint first_row, uint head, uint token) {
#if !KEEP
  vec2 answers = recall(2 * token) * length_of(2 * token);
  if (WHOLE_HEAD)
    controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
  if (octet_lane() != 0) return;
  UNROLL(j, OWN_COLUMNS) {
    uint column = octet() * OWN_COLUMNS + j;
    if (WHOLE_HEAD) {
      values[token * COLUMNS + column] = answers[j];
    } else {
      results_by_column[row_start(result, first_row + token) + head * VALUE_SIZE + first_column() + column] =
          answers[j];
    }
  }
#endif
}

// A token's answer and the next token's recall read the same state, so neither waits for the other.
void apply_rule(uint first_row, uint head, uint count) {
  update(0, recall(1));
  for (uint token = 1; TOKENS > 1 && token < count; ++token) {
    vec2 recalled = recall(2 * token + 1);
    answer(first_row, head, token - 1);
    update(token, recalled);
  }
  answer(first_row, head, TOKENS == 1 ? 0 : count - 1);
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
  uint first = token * COLUMNS + quad * 4;
  return vec4(values[first], values[first + 1], values[first + 2], values[first + 3]);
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
    vec4 x = normed(output_quad(token, quad), sum, factors[turn]);
    bool busy = item < count * VALUE_QUADS;
    if (busy) results[result_index(first_row + token, head, quad)] = x;
    if (rounds()) store_rounded_quad(first_row + token, head * VALUE_QUADS + quad, x, busy);
  }
}
#endif

void main() {
  uint head = gl_WorkGroupID.x;
  Span span = spans[gl_WorkGroupID.y];
  uint own_state = state_start(span, head) + (first_column() + octet() * OWN_COLUMNS) * (KEY_PADDED / 4) + octet_lane();
  UNROLL(i, OWN_COLUMNS * OWN_QUADS) state[i] = states[own_state + i * 8];
  if (span.position == 0)
    UNROLL(i, OWN_COLUMNS * OWN_QUADS) state[i] = vec4(0);

  for (uint first = 0; first < span.rows; first += TOKENS) {
    uint count = min(TOKENS, span.rows - first);
#if !KEEP
    if (WHOLE_HEAD) fetch_factors(span.first_row + first, head, count);
#endif
    if (first > 0) barrier();
    convolve(span, head, first, count);
    barrier();
#if !VERIFY
    if (WHOLE_HEAD && first + count == span.rows && thread_index() < HEAD_QUADS)
      advance_history(span, head, thread_index());
#endif
    if (TOKENS > 1) {
      for (uint vector = octet(); vector < 2 * count; vector += OCTETS) {
        float inverse = octet_length(vector);
        if (octet_lane() == 0) lengths[vector] = inverse;
      }
      barrier();
    }
    apply_rule(span.first_row + first, head, count);
#if !KEEP
    if (!WHOLE_HEAD) continue;
    barrier();
    store_outputs(span.first_row + first, head, count);
#endif
  }
#if !VERIFY
  UNROLL(i, OWN_COLUMNS * OWN_QUADS) states[own_state + i * 8] = state[i];
#endif
}
