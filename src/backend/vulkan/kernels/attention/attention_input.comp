#version 460
// Normalises and turns one head of one token, then stores it: a query for the next step, or a key and its value in
// the cache. A thread takes four values.

#include "params/AttentionInput.glsl"
#include "common/prelude.glsl"
#include "common/reduce.glsl"
#include "attention/layout.glsl"

BUFFER(Row, rows);
BUFFER(uint, pages);
BUFFER_AS(constants, vec4, constant_quads);
BUFFER(float, constants);
BUFFER(vec4, query_sources);
BUFFER(vec4, key_sources);
BUFFER(vec4, value_sources);
BUFFER(uvec2, queries);

#include "attention/pages.glsl"
#include "attention/places.glsl"

shared vec4 exchanged[THREADS];

#include "attention/head_steps.glsl"

uint own_slab() { return SLABS == 1 ? 0 : thread_index() / 64; }
uint slab_quad() { return SLABS == 1 ? thread_index() : thread_index() % 64; }

#if CODED
#include "attention/store_codes.glsl"
#else
BUFFER(uvec2, keys);
BUFFER(float16_t, values);

void store_key(uint run, uint token, vec4 x) {
  if (slab_quad() * 4 < SLAB) keys[(run * KEYS + token) * (SLAB / 4) + slab_quad()] = pack_halves(x);
}

void store_value(uint run, uint token, vec4 v) {
  if (slab_quad() * 4 >= SLAB) return;
  UNROLL(i, 4) values[(run * SLAB + slab_quad() * 4 + i) * KEYS + token] = float16_t(v[i]);
}
#endif

float turned(float x, uint index, uint position, Lags lags) {
  if (index >= 2 * PAIRS) return x;
  bool second = ADJACENT_PAIRS ? index % 2 == 1 : index >= PAIRS;
  uint partner = ADJACENT_PAIRS ? index ^ 1 : second ? index - PAIRS : index + PAIRS;
  uint pair = 12 * THREADS + (ADJACENT_PAIRS ? index / 2 : min(index, partner));
  if (ON_AXES) position = position_on_axis(position, lags, constants[pair + PAIRS]);
  precise float angle = position * constants[pair];
  vec2 turn = cosine_and_sine(angle) * magnitude;
  return x * turn.x + exchanged[partner / 4][partner % 4] * (second ? turn.y : -turn.y);
}

void main() {
  uint row = gl_WorkGroupID.y;
  uint head = first_head + gl_WorkGroupID.x;
  bool is_query = head < GROUP * KV_HEADS;
  if (!is_query) head -= GROUP * KV_HEADS;
  uint quad = thread_index();

  vec4 x = vec4(0);
  vec4 v = vec4(0);
  if (quad * 4 < HEAD_SIZE && is_query)
    x = query_sources[(row_start(query, row) + head * query_head_stride) / 4 + quad];
  if (quad * 4 < HEAD_SIZE && !is_query) {
    x = key_sources[(row_start(key, row) + head * HEAD_SIZE) / 4 + quad];
    v = value_sources[(row_start(value, row) + head * HEAD_SIZE) / 4 + quad];
  }
  uint span_index = rows[row].span;
  uint position = spans[span_index].position + row - spans[span_index].first_row;
  uint page = page_of(span_index, spans[span_index], position);

  if (is_query ? QUERY_NORM : KEY_NORM) {
    vec4 weight = constant_quads[is_query ? quad : THREADS + quad];
    x *= weight * inversesqrt(workgroup_sum(dot(x, x)) / HEAD_SIZE + (is_query ? query_epsilon : key_epsilon));
  }
  exchanged[quad] = x;
  barrier();
  Lags lags = Lags(0, 0, 0);
  if (ON_AXES) lags = places[row].lags;
  UNROLL(i, 4) x[i] = turned(x[i], quad * 4 + i, position, lags);
  if (GROWTH_RATE != 0 && is_query) x *= 1 + GROWTH_RATE * log(float(1 + position / GROWTH_PERIOD));
#if CODED
  x = rotated(x * constant_quads[2 * THREADS + quad]);
#endif

  if (!is_query) {
    if (VALUE_EPSILON >= 0) v *= inversesqrt(workgroup_sum(dot(v, v)) / HEAD_SIZE + VALUE_EPSILON);
    uint run = run_index(page, head, position) + own_slab();
    store_value(run, position % KEYS, v);
    store_key(run, position % KEYS, x);
  } else if (quad * 4 < PADDED) {
    queries[(head / GROUP * query_rows + row * GROUP + head % GROUP) * (PADDED / 4) + quad] = pack_halves(x);
  }
}
