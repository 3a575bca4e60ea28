#pragma once

// Random signs, then a Hadamard transform, on each run of inputs. Weights and inputs get the same, so their products
// only grow by the run's length, while an outlier is spread over the run and no longer sets a row's int8 scale.
// The weights of a rotated type (format/rotation.h) have had that already, and then second signs and a factor of 1/16.

#include "backend/hip/kernels/common/prelude.h"

namespace ridge::hip {

// The longest power of two, up to 256, that divides the row.
DEVICE uint rotation_run(uint columns) { return min(columns & -columns, 256); }

// By how much the rotation makes a product grow.
DEVICE float rotation_growth(uint columns, bool prerotated) { return prerotated ? 16 : rotation_run(columns); }

// For each block of a unit, bit i is set where sign i is negative.
using Signs = Vector<uint, 8>;
inline constexpr Signs kFirstSigns{0x81e0bc90, 0x82335b24, 0x9a9ecd08, 0xcb9e15ce,
                                   0xc0700753, 0xa878cfc7, 0xc06c6277, 0xbf71da5c};
inline constexpr Signs kSecondSigns{0x9ea14c9e, 0x71547b5b, 0xdb7e3fc4, 0xaee3399e,
                                    0xc52be647, 0x410c136c, 0x11c5bd8e, 0xc6f05016};

// Without indexing, which would put the constants in memory.
DEVICE uint signs_of_block(Signs signs, uint block) {
  uint own = 0;
  UNROLL(i, 8) own |= block == i ? signs[i] : 0;
  return own;
}

DEVICE Float4 with_signs(Float4 v, uint bits) {
  return bit_cast<Float4>(bit_cast<Uint4>(v) ^ (Uint4(bits) << Uint4{31, 30, 29, 28} & 0x80000000));
}

DEVICE Float4 hadamard(Float4 x) {
  x = {x.x + x.y, x.x - x.y, x.z + x.w, x.z - x.w};
  return {x.x + x.z, x.y + x.w, x.x - x.z, x.y - x.w};
}

// Eight lanes hold 256 values. A lane has every eighth group of four if `spread`, and 32 consecutive values if not.
DEVICE void apply_signs(Float4 (&v)[8], Signs signs, uint lane, bool spread) {
  const uint own = signs_of_block(signs, lane);
  UNROLL(i, 8) v[i] = with_signs(v[i], spread ? signs[i] >> lane * 4 : own >> i * 4);
}

DEVICE void hadamard(Float4 (&v)[8], uint lane, uint run, bool spread) {
  UNROLL(i, 8) v[i] = hadamard(v[i]);
  UNROLL(bit, 3) {
    const uint mask = 1 << bit;
    if (mask * (spread ? 32 : 4) < run) {
      UNROLL(i, 8) {
        if ((i & mask) != 0) continue;
        const Float4 low = v[i];
        v[i] = low + v[i | mask];
        v[i | mask] = low - v[i | mask];
      }
    }
    if (mask * (spread ? 4 : 32) < run) {
      const float own_sign = (lane & mask) == 0 ? 1 : -1;
      UNROLL(i, 8) v[i] = v[i] * own_sign + shuffle_xor(v[i], mask);
    }
  }
}

}  // namespace ridge::hip
