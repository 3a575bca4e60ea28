#version 460
// Normalises and turns one head of one token, then stores it: a query, a key with its value, an index query, or the key
// of the block that starts here. A thread takes four values.

#include "params/SparseInput.glsl"
#include "common/prelude.glsl"
#include "common/reduce.glsl"
#include "sparse/layout.glsl"

const uint QUERY = 0, KEY = 1, INDEX_QUERY = 2, INDEX_KEY = 3;
const uint RING_TOKENS = 64;
const uint INDEX_QUADS = INDEX_SIZE / 4;

BUFFER_BLOCK(constants, constants) {
  vec4 norm_weights[4 * 64];
  vec4 rotation_factors[64];
  float frequencies[];  // and then their axes
};
BUFFER(vec4, sources);
BUFFER(uvec2, queries);
BUFFER(vec4, index_queries);
BUFFER_AS(cells, uint, cell_words);
BUFFER_AS(cells, uint16_t, cell_pairs);
BUFFER_AS(cells, float16_t, cell_halves);
BUFFER(uvec2, block_keys);
BUFFER(vec4, ring);
BUFFER(uint, tags);

shared vec4 exchanged[64];

#include "attention/head_steps.glsl"
#include "attention/places.glsl"

uint row, quad, position;

vec4 source(View view, uint from_row, uint first, uint size) {
  return quad * 4 < size ? sources[(row_start(view, from_row) + first) / 4 + quad] : vec4(0);
}

float epsilon_of(uint kind) {
  if (kind < INDEX_QUERY) return kind == QUERY ? query_epsilon : key_epsilon;
  return kind == INDEX_QUERY ? index_query_epsilon : index_key_epsilon;
}

// `at` is the row's position, or that of its block.
uint position_of_pair(uint pair, uint at) {
  if (!ON_AXES) return at;
  Place place = places[row];
  Lags lags = place.lags;
  if (at == place.block_start) lags = place.block_lags;
  return position_on_axis(at, lags, frequencies[PAIRS + pair]);
}

vec4 normed_and_turned(vec4 x, uint kind, uint at) {
  float size = kind < INDEX_QUERY ? HEAD_SIZE : INDEX_SIZE;
  x *= norm_weights[kind * 64 + quad] * inversesqrt(workgroup_sum(dot(x, x)) / size + epsilon_of(kind));
  exchanged[quad] = x;
  barrier();
  UNROLL(i, 4) {
    uint index = quad * 4 + i;
    if (index >= 2 * PAIRS) continue;
    uint partner = index < PAIRS ? index + PAIRS : index - PAIRS;
    precise float angle = position_of_pair(min(index, partner), at) * frequencies[min(index, partner)];
    vec2 turn = cosine_and_sine(angle) * magnitude;
    x[i] = x[i] * turn.x + exchanged[partner / 4][partner % 4] * (index < PAIRS ? -turn.y : turn.y);
  }
  return CODED && kind < INDEX_QUERY ? rotated(x * rotation_factors[quad]) : x;
}

void store_cell(uint head, vec4 k, vec4 v) {
  uint address = address_of(rows[row].span, position / BLOCK);
  uint token = position % BLOCK;
  uint keys = (address * BLOCK_WORDS + head * 2 * SIDE_WORDS) * 8;  // in halves
  uint values = keys + SIDE_WORDS * 8;
  if (LINES > 0 && quad == 0) tags[line_of(address)] = ~0u;
  if (!CODED) {
    if (quad * 4 >= PADDED) return;
    UNROLL(i, 2) cell_words[(keys + token * PADDED) / 2 + quad * 2 + i] = pack_halves(k)[i];
    UNROLL(i, 4) cell_halves[values + (quad * 4 + i) * BLOCK + token] = float16_t(v[i]);
    return;
  }
  float16_t key_scale, value_scale;
  uvec4 a = round_to_bytes(k, key_scale);
  uvec4 b = round_to_bytes(v, value_scale);
  if (quad * 4 >= PADDED) return;
  // In this order, one shift and one mask give two adjacent numbers.
  cell_words[keys / 2 + token * (PADDED / 4) + quad] = a.x | a.z << 8 | a.y << 16 | a.w << 24;
  UNROLL(i, 2) cell_pairs[values + (quad * 2 + i) * BLOCK + token] = uint16_t(b[2 * i] | b[2 * i + 1] << 8);
  if (quad % 8 != 0) return;
  cell_halves[keys + NUMBER_WORDS * 8 + token * (PADDED / 32) + quad / 8] = key_scale;
  cell_halves[values + NUMBER_WORDS * 8 + quad / 8 * BLOCK + token] = value_scale;
}

uint ring_quad(Span span, uint at) { return (span.slot * RING_TOKENS + at % RING_TOKENS) * INDEX_QUADS + quad; }

// Only a span's first row reads the ring, so it is also the one to move the ring on.
void store_block_key() {
  Span span = spans[rows[row].span];
  uint start = position / BLOCK * BLOCK;
  uint end = span.position + span.rows;
  if (position != max(start, span.position)) return;
  if (start + BLOCK <= end) {
    vec4 sum = vec4(0);
    for (uint at = start; at < start + BLOCK && quad < INDEX_QUADS; ++at)
      sum += at < position ? ring[ring_quad(span, at)] : source(index_key, row + at - position, 0, INDEX_SIZE);
    uvec2 halves = pack_halves(normed_and_turned(sum / BLOCK, INDEX_KEY, start));
    uint address = address_of(rows[row].span, start / BLOCK);
    if (quad < INDEX_QUADS) block_keys[block_key_word(address, quad / 2) * 2 + quad % 2] = halves;
  }
  if (row != span.first_row || quad >= INDEX_QUADS) return;
  for (uint at = end - min(span.rows, RING_TOKENS); at < end; ++at)
    ring[ring_quad(span, at)] = source(index_key, row + at - position, 0, INDEX_SIZE);
}

// The heads that fill the cache come first, since a draft head that follows the model needs no others.
void main() {
  row = gl_WorkGroupID.y;
  quad = thread_index();
  position = position_of(row);
  uint head = gl_WorkGroupID.x;
  if (head == KV_HEADS) {
    store_block_key();
  } else if (head < KV_HEADS) {
    vec4 k = normed_and_turned(source(key, row, head * HEAD_SIZE, HEAD_SIZE), KEY, position);
    store_cell(head, k, source(value, row, head * HEAD_SIZE, HEAD_SIZE));
  } else if ((head -= KV_HEADS + 1) < INDEX_HEADS) {
    vec4 q = normed_and_turned(source(index_query, row, head * INDEX_SIZE, INDEX_SIZE), INDEX_QUERY, position);
    if (quad < INDEX_QUADS) index_queries[(row * INDEX_HEADS + head) * INDEX_QUADS + quad] = q;
  } else {
    head -= INDEX_HEADS;
    vec4 q = normed_and_turned(source(query, row, head * 2 * HEAD_SIZE, HEAD_SIZE), QUERY, position);
    if (quad * 4 < PADDED)
      queries[(head / GROUP * query_rows + row * GROUP + head % GROUP) * (PADDED / 4) + quad] = pack_halves(q);
  }
}
