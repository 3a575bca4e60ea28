#pragma once

// Brings one unit of a token's inputs into shared memory for a wave, eight values to a lane.

#include "backend/gpu/params/project.h"
#include "backend/hip/kernels/common/rotation.h"

namespace ridge::hip {

// What a wave keeps in shared memory for a token.
template <bool kInt8>
struct StagedUnit {
  Uint4 words[kInt8 ? 16 : 64];
  union {
    Float4 terms[8];     // of each block: its scale, and the sums of its first half, its second half and both
    float sums[kLanes];  // at the end, of each row
  };
  float squares;
};

struct LaneInputs {
  Float4 quads[2];
};

// Those past the row's end repeat its last four.
DEVICE LaneInputs load_inputs(Array<const Float4> row, uint columns, uint unit) {
  const uint first = unit * 64 + lane_index() * 2, last = (columns - 1) / 4;
  return {{row[min(first, last)], row[min(first + 1, last)]}};
}

DEVICE void clear_past_the_end(LaneInputs& x, uint columns, uint unit) {
  UNROLL(i, 2) x.quads[i] = unit * 256 + lane_index() * 8 + i * 4 < columns ? x.quads[i] : 0;
}

// The whole rotation that the weights of a rotated type have had.
DEVICE void rotate(LaneInputs& inputs) {
  auto& x = inputs.quads;
  const uint lane = fresh_lane();  // or all the signs would wait in registers, for every type
  const auto apply = [&](Signs signs) INLINED {
    UNROLL(i, 2) x[i] = with_signs(x[i], signs_of_block(signs, lane / 4) >> (lane % 4 * 8 + i * 4));
  };
  apply(kFirstSigns);
  inputs = {{hadamard(x[0] + x[1]) * 0.0625F, hadamard(x[0] - x[1]) * 0.0625F}};
  UNROLL(bit, 5) {
    const float own_sign = (lane >> bit & 1) == 0 ? 1 : -1;
    UNROLL(i, 2) x[i] = x[i] * own_sign + shuffle_xor(x[i], 1 << bit);
  }
  apply(kSecondSigns);
}

template <bool kInt8>
DEVICE void stage(const LaneInputs& inputs, StagedUnit<kInt8>& staged) {
  const auto& x = inputs.quads;
  const uint lane = lane_index();
  float scale = 1, half_sum;
  if constexpr (kInt8) {
    scale = max(wave_max(largest(max(abs(x[0]), abs(x[1]))), 4), 1e-30F) * (1.0F / 127);
    const Uint2 bytes{pack_bytes(x[0] * (1 / scale)), pack_bytes(x[1] * (1 / scale))};
    reinterpret_cast<Uint2*>(staged.words)[lane] = bytes;
    half_sum = scale * float(wave_sum(dot_bytes(bytes.x, 0x01010101, dot_bytes(bytes.y, 0x01010101, 0)), 2));
  } else {
    UNROLL(i, 2) staged.words[lane * 2 + i] = bit_cast<Uint4>(x[i]);
    half_sum = wave_sum(total(x[0] + x[1]), 2);
  }
  const float both = half_sum + shuffle_xor(half_sum, 2);
  reinterpret_cast<float*>(staged.terms)[lane] = lane % 4 == 0 ? scale : lane % 4 == 3 ? both : half_sum;
}

}  // namespace ridge::hip
