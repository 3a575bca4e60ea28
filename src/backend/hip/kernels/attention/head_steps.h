#pragma once

// Steps on a head whose workgroup has four numbers in each thread. All threads must call them.

#include "backend/hip/kernels/attention/layout.h"
#include "backend/hip/kernels/common/reduce.h"

namespace ridge::hip {

inline constexpr uint kMostHeadThreads = 128;

// Gives all threads' numbers, until the next call.
DEVICE const Float4* share_head(Float4 x) {
  SHARED Float4 quads[kMostHeadThreads];
  barrier();
  quads[thread_index()] = x;
  barrier();
  return quads;
}

// Zeros past the head's end. `first` counts floats.
DEVICE Float4 read_head(params::In buffer, uint first, uint size) {
  return thread_index() * 4 < size ? array_of<Float4>(buffer).from(first / 4)[thread_index()] : Float4(0);
}

DEVICE Float4 normed_head(Float4 x, uint size, float epsilon, uint threads) {
  return x * inverse_sqrt(workgroup_sum(dot(x, x), threads) / float(size) + epsilon);
}

struct Rope {
  Array<const float> frequencies;  // and then their axes, each a RopeAxis
  uint pairs;
  bool adjacent;
  bool on_axes;
  float magnitude;

  DEVICE Float4 turned(Float4 x, uint position, params::Lags lags) const {
    if (pairs == 0) return x;
    const auto* numbers = (const float*)share_head(x);
    if (thread_index() * 2 >= pairs) return x;
    UNROLL(i, 4) {
      const uint index = min(thread_index() * 4 + i, 2 * pairs - 1);
      const bool second = adjacent ? i % 2 == 1 : index >= pairs;
      const uint partner = adjacent ? index ^ 1 : second ? index - pairs : index + pairs;
      const uint pair = adjacent ? index / 2 : min(index, partner);
      const float turns = turns_of(float(position - lag(pair, lags)) * frequencies[pair]);
      const float other = second ? numbers[partner] : -numbers[partner];
      const float result = (x[i] * cosine_of_turns(turns) + other * sine_of_turns(turns)) * magnitude;
      if (thread_index() * 4 + i < 2 * pairs) x[i] = result;
    }
    return x;
  }

 private:
  DEVICE uint lag(uint pair, params::Lags lags) const {
    if (!on_axes) return 0;
    const float axis = frequencies[pairs + pair];
    return uint{axis == 0} * lags.x + uint{axis == 1} * lags.y + uint{axis == 2} * lags.z;
  }

  // GPUs' sines are exact only near zero, so whole turns are taken off, with 2 pi in two parts.
  static DEVICE float turns_of(float angle) {
    constexpr float kTurnsInRadian = 0.159154943F;
    const float whole = __builtin_rintf(angle * kTurnsInRadian);
    return fma(whole, 1.74845553e-7F, fma(whole, -6.28318548F, angle)) * kTurnsInRadian;
  }
};

// The Hadamard matrix of graph/kv_modes.h, over runs of so many numbers.
DEVICE Float4 rotated_head(Float4 x, uint run) {
  x = x.xxzz + x.yyww * Float4{1, -1, 1, -1};
  x = x.xyxy + x.zwzw * Float4{1, 1, -1, -1};
  UNROLL(bit, 7) {
    const uint gap = 1 << bit;
    if (gap * 4 < run) {
      const Float4 other = gap < kLanes ? shuffle_xor(x, gap) : share_head(x)[thread_index() ^ gap];
      x = other + x * ((thread_index() & gap) == 0 ? 1.0F : -1.0F);
    }
  }
  return x;
}

struct RoundedBytes {
  Uint4 codes;  // with 128 added
  Half scale;   // of eight threads
};

DEVICE RoundedBytes round_to_bytes(Float4 x) {
  // Compared as integers, because a maximum of floats drops a NaN.
  const uint most = wave_max(__builtin_reduce_max(bit_cast<Uint4>(x) & 0x7FFFFFFF), 8);
  const float unit = bit_cast<float>(most) / 127;
  const Float4 steps = unit > 0 ? clamp(__builtin_elementwise_rint(x / unit), -127.0F, 127.0F) : Float4(0);
  return {convert<Uint4>(steps + 128), Half(unit)};
}

}  // namespace ridge::hip
