// Steps on a head whose workgroup has four numbers in each thread. They need `exchanged` and ROTATION_RUN.

// GPUs' sines are exact only near zero. 2 pi is taken off in three parts, the first two short enough to multiply
// exactly.
vec2 cosine_and_sine(float angle) {
  precise float turns = round(angle * 0.15915494309189535);
  precise float rest = ((angle - turns * 6.25) - turns * 0.033203125) + turns * 1.7817820413768e-5;
  return vec2(cos(rest), sin(rest));
}

// The Hadamard matrix of graph/kv_modes.h.
vec4 rotated(vec4 x) {
  uint quad = thread_index();
  x = x.xxzz + x.yyww * vec4(1, -1, 1, -1);
  x = x.xyxy + x.zwzw * vec4(1, 1, -1, -1);
  UNROLL(bit, 7) {
    uint gap = 1 << bit;
    if (gap * 4 >= ROTATION_RUN) break;
    vec4 other;
    if (gap < SUBGROUP) {
      other = subgroupShuffleXor(x, gap);
    } else {
      barrier();
      exchanged[quad] = x;
      barrier();
      other = exchanged[quad ^ gap];
    }
    x = (quad & gap) == 0 ? x + other : other - x;
  }
  return x;
}

uvec4 round_to_bytes(vec4 x, out float16_t scale) {
  // Compared as integers, because a maximum of floats may drop a NaN.
  uvec4 sizes = floatBitsToUint(x) & 0x7FFFFFFF;
  uint most = max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
  UNROLL(bit, 3) most = max(most, subgroupShuffleXor(most, 1 << bit));
  float unit = uintBitsToFloat(most) / 127;
  scale = float16_t(unit);
  return uvec4(128 + (unit > 0 ? clamp(roundEven(x / unit), -127, 127) : vec4(0)));
}
