#version 460
// Normalises and turns one head of one token, then stores it: a query for the next step, or a key and its value in
// the cache. A thread takes four values.

#include "common/prelude.glsl"
#include "common/reduce.glsl"
#include "attention/layout.glsl"

layout(constant_id = 7) const bool QUERY_NORM = false;
layout(constant_id = 8) const bool KEY_NORM = false;
layout(constant_id = 9) const uint PAIRS = 0;
layout(constant_id = 10) const bool ADJACENT_PAIRS = false;
layout(constant_id = 12) const uint ROTATION_RUN = 32;
layout(constant_id = 13) const uint WINDOW = 0;
layout(constant_id = 14) const bool ON_COPY = false;
layout(constant_id = 15) const float VALUE_EPSILON = -1;  // negative if values are not normalised

layout(binding = 1) readonly buffer Rows { Row rows[]; };
layout(binding = 2) readonly buffer Pages { uint pages[]; };
// THREADS quads each of the query's norm, the key's norm and the rotation's factors; then RoPE's frequencies.
layout(binding = 3) readonly buffer ConstantQuads { vec4 constant_quads[]; };
layout(binding = 3) readonly buffer Constants { float constants[]; };
layout(binding = 4) readonly buffer QuerySources { vec4 query_sources[]; };
layout(binding = 5) readonly buffer KeySources { vec4 key_sources[]; };
layout(binding = 6) readonly buffer ValueSources { vec4 value_sources[]; };
layout(binding = 7) writeonly buffer Queries { uvec2 queries[]; };

layout(push_constant) uniform Arguments {
  View query;
  View key;
  View value;
  uint query_head_stride;
  uint query_rows;  // for each cache head
  uint table_pages;
  float query_epsilon;
  float key_epsilon;
  float magnitude;
};

#include "attention/pages.glsl"

shared vec4 exchanged[THREADS];

#include "attention/head_steps.glsl"

uint own_slab() { return SLABS == 1 ? 0 : thread_index() / 64; }
uint slab_quad() { return SLABS == 1 ? thread_index() : thread_index() % 64; }

#if CODED
#include "attention/store_codes.glsl"
#else
layout(binding = 8) writeonly buffer Keys { uvec2 keys[]; };
layout(binding = 9) writeonly buffer Values { float16_t values[]; };

void store_key(uint run, uint token, vec4 x) {
  if (slab_quad() * 4 < SLAB) keys[(run * KEYS + token) * (SLAB / 4) + slab_quad()] = pack_halves(x);
}

void store_value(uint run, uint token, vec4 v) {
  if (slab_quad() * 4 >= SLAB) return;
  UNROLL(i, 4) values[(run * SLAB + slab_quad() * 4 + i) * KEYS + token] = float16_t(v[i]);
}
#endif

float turned(float x, uint index, uint position) {
  if (index >= 2 * PAIRS) return x;
  bool second = ADJACENT_PAIRS ? index % 2 == 1 : index >= PAIRS;
  uint partner = ADJACENT_PAIRS ? index ^ 1 : second ? index - PAIRS : index + PAIRS;
  precise float angle = position * constants[12 * THREADS + (ADJACENT_PAIRS ? index / 2 : min(index, partner))];
  vec2 turn = cosine_and_sine(angle) * magnitude;
  return x * turn.x + exchanged[partner / 4][partner % 4] * (second ? turn.y : -turn.y);
}

void main() {
  uint row = gl_WorkGroupID.y;
  bool is_query = gl_WorkGroupID.x < GROUP * KV_HEADS;
  uint head = is_query ? gl_WorkGroupID.x : gl_WorkGroupID.x - GROUP * KV_HEADS;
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
  UNROLL(i, 4) x[i] = turned(x[i], quad * 4 + i, position);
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
