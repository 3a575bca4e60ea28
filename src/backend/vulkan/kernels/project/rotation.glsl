// Random signs, then a Hadamard transform, on each run of inputs. Weights and inputs get the same, so their products
// only grow by the run's length, while an outlier is spread over the run and no longer sets a row's int8 scale.
// The weights of a rotated type (format/rotation.h) have had that already, and then second signs and a factor of 1/16.

// The longest power of two, up to 256, that divides the row.
uint rotation_run(uint columns) { return min(columns & (~columns + 1), 256); }

// By how much the rotation makes a product grow.
float rotation_growth(uint columns, bool prerotated) { return prerotated ? 16 : rotation_run(columns); }

// Bit i is set where sign i is negative.
const uint FIRST_SIGNS = 0, SECOND_SIGNS = 1;
const uint NEGATED[2][8] = {
    {0x81e0bc90, 0x82335b24, 0x9a9ecd08, 0xcb9e15ce, 0xc0700753, 0xa878cfc7, 0xc06c6277, 0xbf71da5c},
    {0x9ea14c9e, 0x71547b5b, 0xdb7e3fc4, 0xaee3399e, 0xc52be647, 0x410c136c, 0x11c5bd8e, 0xc6f05016}};

// Without indexing, which would put the constants in memory.
uint signs_of_block(const uint which, uint block) {
  uint signs = 0;
  UNROLL(i, 8) signs = block == i ? NEGATED[which][i] : signs;
  return signs;
}

vec4 with_signs(vec4 v, uint bits) {
  return uintBitsToFloat(floatBitsToUint(v) ^ ((uvec4(bits) << uvec4(31, 30, 29, 28)) & 0x80000000));
}

vec4 hadamard(vec4 x) {
  x = vec4(x.x + x.y, x.x - x.y, x.z + x.w, x.z - x.w);
  return vec4(x.xy + x.zw, x.xy - x.zw);
}

// Eight lanes hold 256 values. A lane has every eighth group of four if `spread`, and 32 consecutive values if not.
void apply_signs(inout vec4 v[8], const uint which, uint lane, const bool spread) {
  uint signs = spread ? 0 : signs_of_block(which, lane);
  UNROLL(i, 8) v[i] = with_signs(v[i], spread ? NEGATED[which][i] >> (lane * 4) : signs >> (i * 4));
}

void hadamard(inout vec4 v[8], uint lane, const uint run, const bool spread) {
  UNROLL(i, 8) v[i] = hadamard(v[i]);
  UNROLL(bit, 3) {
    const uint mask = 1 << bit;
    if (mask * (spread ? 32 : 4) < run) {
      UNROLL(i, 8) {
        if ((i & mask) != 0) continue;
        vec4 low = v[i];
        v[i] = low + v[i | mask];
        v[i | mask] = low - v[i | mask];
      }
    }
    if (mask * (spread ? 4 : 32) < run) {
      vec4 own_sign = vec4((lane & mask) == 0 ? 1 : -1);
      UNROLL(i, 8) v[i] = fma(v[i], own_sign, subgroupShuffleXor(v[i], mask));
    }
  }
}

void rotate(inout vec4 v[8], uint lane, const uint run, const bool spread) {
  apply_signs(v, FIRST_SIGNS, lane, spread);
  hadamard(v, lane, run, spread);
}

// The same for 32 consecutive halves, with each quad in the order 0, 2, 1, 3: the sign bits to flip in quad `i`.
uvec2 sign_bits(uint signs, uint i) {
  uint sixteen = signs >> (i / 4 * 16);
  uint paired = sixteen & 0x3333 | (sixteen & 0xCCCC) << 14;
  return uvec2(paired) << (uvec2(15, 14) - i % 4 * 4) & 0x80008000;
}

void hadamard(inout f16vec4 v[8], uint lane, const uint run) {
  UNROLL(i, 8) {
    f16vec4 x = f16vec4(v[i].xy + v[i].zw, v[i].xy - v[i].zw);
    v[i] = fma(x.yyww, f16vec4(1, -1, 1, -1), x.xxzz);
  }
  UNROLL(bit, 3) {
    const uint mask = 1 << bit;
    if (mask * 4 < run) {
      UNROLL(i, 8) {
        if ((i & mask) != 0) continue;
        f16vec4 low = v[i];
        v[i] = low + v[i | mask];
        v[i | mask] = low - v[i | mask];
      }
    }
    if (mask * 32 < run) {
      f16vec4 own_sign = f16vec4((lane & mask) == 0 ? 1 : -1);
      UNROLL(i, 8) {
        uvec2 other = subgroupShuffleXor(pack_halves(v[i]), mask);
        v[i] = fma(v[i], own_sign, as_halves(other));
      }
    }
  }
}
