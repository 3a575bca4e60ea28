// Attention's two products without matrix units. Eight lanes share a row: each takes every eighth key, and then every
// eighth of the head's values, so that they read different banks.

const uint USED_WORDS = HEAD_SIZE / SLABS / 8;  // of a slab; the rest is padding

uint own_query;
float sums[PADDED / 8];
vec4 products;

void start(uint query_word) {
  own_query = query_word + own_row() * HEAD_WORDS;
  UNROLL(i, PADDED / 8) sums[i] = 0;
}

void score_keys(const uint slab) {
  if (slab == 0) products = vec4(0);
  for (uint word = 0; word < USED_WORDS; ++word) {
    uvec4 query = queries[own_query + slab * SLAB_WORDS + word];
    UNROLL(i, 4) products[i] = dot_halves(query, staged[(i * 8 + row_lane()) * KEY_PITCH + word], products[i]);
  }
  if (slab + 1 < SLABS) return;
  // Four lanes' products make one quad of scores.
  vec4 quad;
  UNROLL(c, 4) {
    vec4 theirs = subgroupShuffle(products, gl_SubgroupInvocationID / 8 * 8 + row_lane() % 2 * 4 + c);
    vec2 pair = row_lane() < 4 ? theirs.xy : theirs.zw;
    quad[c] = row_lane() % 4 < 2 ? pair.x : pair.y;
  }
  scores[own_row() * SCORE_PITCH + row_lane()] = quad;
}

void add_values(const uint slab) {
  uint first = slab * SLAB_WORDS;
  UNROLL(i, USED_WORDS) sums[first + i] *= rescales[own_row()];
  [[dont_unroll]] for (uint word = 0; word < KEYS / 8; ++word) {
    uint at = own_row() * WEIGHT_PITCH + word * 2;
    uvec4 weight = uvec4(weights[at], weights[at + 1]);
    UNROLL(i, USED_WORDS)
      sums[first + i] = dot_halves(weight, staged[(i * 8 + row_lane()) * VALUE_PITCH + word], sums[first + i]);
  }
}

void load_sums(uint first) {
  UNROLL(i, PADDED / 8) sums[i] = partials[first + own_row() * PADDED + i * 8 + row_lane()];
}

void store_sums(uint first, uint used_rows) {
  if (own_row() >= used_rows) return;
  UNROLL(i, PADDED / 8) partials[first + own_row() * PADDED + i * 8 + row_lane()] = sums[i];
}
