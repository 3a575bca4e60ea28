// Stages one unit of a few tokens for a slice, and multiplies a row's blocks by it. The including shader declares
// TOKENS, `sources`, `norm_weights` and source_start(token).

#include "project/unit_inputs.glsl"

// Both by [slice][token][block].
#if INT8
shared uvec4 staged[SLICES * TOKENS * 16];
#else
shared vec4 staged[SLICES * TOKENS * 64];
#endif
shared vec4 block_terms[SLICES * TOKENS * 8];  // the scale; the sums of the first half, the second half and both

uint slice, lane;
float sums[TOKENS], squares[TOKENS];

// The norm's root is a common factor, so it waits for the end.
void stage(uint unit) {
  UNROLL(token, TOKENS) {
    vec4 x[2];
    float sum = load_inputs(token, unit, lane, x);
    if (NORM) squares[token] += sum;
    if (PREROTATED) finish_rotation(token, unit, lane, x);
    uint first_block = (slice * TOKENS + token) * 8;
#if INT8
    float scale = max(cluster_max(largest(max(abs(x[0]), abs(x[1]))), 4), 1e-30) / 127;
    uvec2 bytes = uvec2(pack_bytes(x[0] * (1 / scale)), pack_bytes(x[1] * (1 / scale)));
    uvec4 word = uvec4(bytes, subgroupShuffleXor(bytes, 1));
    if (lane % 2 == 0) staged[first_block * 2 + lane / 2] = word;
    int byte_sum = 0;
    UNROLL(i, 4) byte_sum += dotPacked4x8EXT(int(word[i]), 0x01010101);
    float half_sum = scale * byte_sum;
#else
    float scale = 1;
    UNROLL(i, 2) staged[first_block * 8 + lane * 2 + i] = x[i];
    float half_sum = cluster_sum(total(x[0] + x[1]), 2);
#endif
    float other_half = subgroupShuffleXor(half_sum, 2);
    if (lane % 4 == 0) block_terms[first_block + lane / 4] = vec4(scale, half_sum, other_half, half_sum + other_half);
  }
}

// The products of a block's unscaled weights with its staged inputs, for each half.
vec2 half_products(uint type, Block block, Codes quads, uint at) {
  vec2 products = vec2(0);
#if INT8
  uvec4 x[2] = {staged[at * 2], staged[at * 2 + 1]};
  if (is_float(type)) {
    UNROLL(i, 8) products.x += dot(float_quad(type, block, i), unpack_bytes(x[i / 4][i % 4]));
    return products;
  }
  int first = 0;
  UNROLL(i, 4) first += dotPacked4x8EXT(int(quads.low[i]), int(x[0][i]));
  int last = halves_differ(type) ? 0 : first;
  UNROLL(i, 4) last += dotPacked4x8EXT(int(quads.high[i]), int(x[1][i]));
  products = halves_differ(type) ? vec2(first, last) : vec2(last, 0);
#else
  UNROLL(i, 8) products[i / 4] += dot(unscaled(type, block, quads, i), staged[at * 8 + i]);
#endif
  return products;
}

void multiply_block(uint type, Header header, Block block, uint place) {
  Unpacked unpacked = unpack(type, header, block, place);
  Affine map = unpacked.map;
  UNROLL(token, TOKENS) {
    uint at = (slice * TOKENS + token) * 8 + place;
    vec2 products = half_products(type, block, unpacked.codes, at);
    vec4 terms = block_terms[at];
    if (!halves_differ(type)) {
      sums[token] += map.scale.x * terms.x * (products.x + products.y);
      if (has_offset(type)) sums[token] -= map.offset.x * terms.w;
    } else if (has_minimum(type)) {
      sums[token] += terms.x * dot(map.scale, products) - dot(map.offset, terms.yz);
    } else {
      sums[token] += dot(map.scale, terms.x * products - centre(type) * terms.yz);
    }
  }
}
