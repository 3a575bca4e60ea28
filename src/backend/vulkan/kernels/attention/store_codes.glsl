// Writes rotated heads into a quantised cache. All threads call these, each with four numbers of the head.

#include "attention/codes.glsl"

BUFFER_AS(keys, uint, key_words);
BUFFER_AS(keys, float16_t, key_halves);
BUFFER_AS(values, uint16_t, value_pairs);
BUFFER_AS(values, float16_t, value_halves);

shared uvec4 codes[THREADS];

float level(uint code) {
  float x = float(2 * code + 1) / (1 << KEY_BITS) - 1;
  return x * (1 + BEND * x * x);
}

uvec4 round_to_levels(vec4 x, out float scale) {
  float squares = workgroup_sum(dot(x, x));
  float unit = REACH * sqrt(squares / HEAD_SIZE);
  uvec4 code = uvec4(0);
  UNROLL(i, (1 << KEY_BITS) - 1) code += uvec4(greaterThan(x, vec4((level(i) + level(i + 1)) / 2 * unit)));
  vec4 levels = vec4(level(code.x), level(code.y), level(code.z), level(code.w));
  scale = sqrt(squares / workgroup_sum(thread_index() * 4 < HEAD_SIZE ? dot(levels, levels) : 0));
  return code;
}

uint pair_of_codes(uint pair) {
  uvec4 quad = codes[own_slab() * 64 + pair / 2];
  return pair % 2 == 0 ? quad.x | quad.y << 16 : quad.z | quad.w << 16;
}

void store_key(uint run, uint token, vec4 x) {
  uint quad = slab_quad();
  if (KEY_BITS == 8) {
    float16_t scale;
    codes[thread_index()] = round_to_bytes(x, scale);
    if (quad % 8 == 0 && quad * 4 < SLAB)
      key_halves[(run * KEY_RUN + KEY_SCALES) * 2 + quad / 8 * KEYS + token] = scale;
  } else {
    float scale;
    codes[thread_index()] = round_to_levels(x, scale);
    if (quad == 0) key_words[run * KEY_RUN + KEY_SCALES + token] = floatBitsToUint(scale);
  }
  barrier();

  uint chunk = quad / KEY_BITS;
  uint word = quad % KEY_BITS;
  if (chunk * 32 >= SLAB) return;
  uint bits = KEY_BITS == 3 ? (pair_of_codes(chunk * 16 + 15) >> word & 0x10001) << 15 : 0;
  UNROLL(i, PAIRS_IN_WORD) bits |= pair_of_codes(chunk * 16 + word * PAIRS_IN_WORD + i) << i * KEY_BITS;
  key_words[run * KEY_RUN + key_word(chunk * KEYS + token, word)] = bits;
}

void store_value(uint run, uint token, vec4 v) {
  uint quad = slab_quad();
  float16_t scale;
  uvec4 code = round_to_bytes(v, scale);
  if (quad * 4 >= SLAB) return;
  uint first = run * VALUE_RUN * 2 + token;
  value_pairs[first + quad * KEYS] = uint16_t(code.x | code.y << 8);
  value_pairs[first + (SLAB / 4 + quad) * KEYS] = uint16_t(code.z | code.w << 8);
  if (quad % 8 == 0) value_halves[first + VALUE_SCALES * 2 + quad / 8 * KEYS] = scale;
}
