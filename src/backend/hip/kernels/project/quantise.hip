// Turns each token's inputs, normalised, into the operand of a tiled product. A workgroup a token.

#include "backend/hip/kernels/common/matrix.h"
#include "backend/hip/kernels/common/reduce.h"
#include "backend/hip/kernels/project/token_rounds.h"

namespace ridge::hip {

// Calls store(round, values) for values that reach up to `peak`. The last round stays in registers until the scale is
// known, and the others are read again.
template <class Store>
DEVICE void round_under_one_scale(TokenRounds& token, float peak, Store store) {
  const uint rounds = token.rounds();
  float largest_value = 1e-30F;
  float squares = 0;
  float scale = 0;
#pragma unroll 1
  for (uint turn = 0; turn < 2 * rounds - 1; ++turn) {
    const uint round = turn < rounds ? turn : turn - rounds;
    Float4 values[8];
    squares += token.read(round, values);
    if (turn < rounds)
      UNROLL(i, 8) largest_value = max(largest_value, largest(abs(values[i])));
    if (turn + 1 < rounds) continue;
    if (turn + 1 == rounds) {
      scale = workgroup_max(largest_value, token.call.threads) / peak;
      token.store_scale(scale, squares);
    }
    UNROLL(i, 8) values[i] *= 1 / scale;
    store(round, values);
  }
}

// Brought into f16's range.
KERNEL(512) void quantise_f16(Call<params::Quantise> call) {
  TokenRounds token(call, whole_rotation(call));
  const uint row_words = padded_words(call.constants.columns * 2);
  const auto operand = array_of<Uint2>(call.buffers.operand);
  round_under_one_scale(token, 4096, [&](uint round, const Float4(&values)[8]) INLINED {
    const uint first = token.first_quad(round);
    const uint at = operand_word(token.index, first / 2, row_words) * 2 + first % 2;
    UNROLL(i, 8) {
      if (first + i * 8 < row_words * 2) operand[at + operand_word(0, i * 4, 0) * 2] = pack_halves(values[i]);
    }
  });
}

DEVICE void store_bytes(const TokenRounds& token, uint round, const uint (&quads)[8]) {
  const uint row_words = padded_words(token.call.constants.columns);
  const auto operand = array_of<uint>(token.call.buffers.operand);
  const uint first = token.first_quad(round);
  const uint at = operand_word(token.index, first / 4, row_words) * 4 + first % 4;
  UNROLL(half, 2) {
    if (first + half * 32 >= row_words * 4) return;
    UNROLL(i, 4) operand[at + operand_word(0, half * 8 + i * 2, 0) * 4] = quads[half * 4 + i];
  }
}

// Rotated and rounded to int8. Expanding takes the second signs off the weights of a rotated type.
KERNEL(512) void quantise_int8(Call<params::Quantise> call) {
  TokenRounds token(call, Rotation::First);
  if (call.constants.takes_outliers) token.take_outliers();
  round_under_one_scale(token, 127, [&](uint round, const Float4(&values)[8]) INLINED {
    uint quads[8];
    UNROLL(i, 8) quads[i] = pack_bytes(values[i]);
    store_bytes(token, round, quads);
  });
}

// Rounded to int8 under a scale for each block.
KERNEL(512) void quantise_q8(Call<params::Quantise> call) {
  const TokenRounds token(call, whole_rotation(call));
  const uint row_blocks = padded_words(call.constants.columns) / 2;
  float squares = 0;
  for (uint round = 0; round < token.rounds(); ++round) {
    Float4 values[8];
    squares += token.read(round, values);
    uint quads[8];
    Float2 own_terms = 0;
    UNROLL(i, 8) {
      const float scale = max(wave_max(largest(abs(values[i])), 8), 1e-30F) / 127;
      quads[i] = pack_bytes(values[i] * (1 / scale));
      const Float2 terms{scale, scale * float(wave_sum(dot_bytes(quads[i], kEachByte, 0), 8))};
      own_terms = lane_index() % 8 == i ? terms : own_terms;
    }
    store_bytes(token, round, quads);
    const uint block = round * call.threads + thread_index();
    if (block < row_blocks)
      array_of<Float2>(call.buffers.terms)[operand_terms(token.index, block, row_blocks)] = own_terms;
  }
  token.store_scale(1, squares);
}

#if HAS_MATRICES

DEVICE Float4 nibble_codes(Float4 x) { return clamp(__builtin_elementwise_roundeven(x), -8, 7); }

// Replaces a run of 128 values by codes from -8 to 7, and returns their scale. The largest value goes to the side that
// has more codes. Of several steps, some of which clip it, the one with the least squared error is taken.
DEVICE float round_to_nibbles(Float4* run) {
  float highest = 0, lowest = 0;
  UNROLL(i, 4) {
    highest = max(highest, largest(run[i]));
    lowest = max(lowest, largest(-run[i]));
  }
  highest = wave_max(highest, 8);
  lowest = max(wave_max(lowest, 8), 1e-30F);
  const float peak = highest > lowest ? -highest : lowest;
  UNROLL(i, 4) run[i] *= 1 / peak;
  float best_steps = 8, best_scale = 0, best_gain = 0;
#pragma unroll 1
  for (uint half_steps = 14; half_steps < 22; ++half_steps) {
    const float steps = 0.5F * half_steps;
    Float2 sums = 0;  // of value times code, and of the codes' squares
    UNROLL(i, 4) {
      const Float4 codes = nibble_codes(run[i] * steps);
      sums = {dot(run[i], codes, sums.x), dot(codes, codes, sums.y)};
    }
    sums = wave_sum(sums, 8);
    const float scale = sums.x / max(sums.y, 1);
    if (scale * sums.x > best_gain) best_steps = steps, best_scale = scale, best_gain = scale * sums.x;
  }
  UNROLL(i, 4) run[i] = nibble_codes(run[i] * best_steps);
  return best_scale * peak;
}

// Rotated as MQ4's weights are, and rounded to four bits in the order of their codes: a block is one word, with quads
// i and i + 4 in the low and the high nibbles of its part i.
KERNEL(512) void quantise_int4(Call<params::Quantise> call) {
  TokenRounds token(call, Rotation::Whole);
  if (call.constants.takes_outliers) token.take_outliers();
  const uint row_words = padded_words(call.constants.columns / 2);
  const uint lane = lane_index() % 8;
  float squares = 0;
  for (uint round = 0; round < token.rounds(); ++round) {
    Float4 values[8];
    squares += token.read(round, values);
    UNROLL(half, 2) {
      const uint word = token.first_quad(round) / 8 + half * kRunWords;
      const float scale = round_to_nibbles(&values[half * 4]);
      int sum = 0;
      uint parts[4];
      UNROLL(i, 4) {
        const uint bytes = pack_bytes(values[half * 4 + i]);
        sum = dot_bytes(bytes, kEachByte, sum);
        parts[i] = (bytes & 0x0F0F0F0F) | (shuffle_xor(bytes, 4) << 4 & 0xF0F0F0F0);
      }
      const Float2 terms{scale, scale * float(wave_sum(sum, 8))};
      if (word >= row_words || lane >= 4) continue;
      UNROLL(i, 4)
        array_of<uint>(call.buffers.operand)[(operand_word(token.index, word, row_words) + i) * 4 + lane] = parts[i];
      if (lane == 0)
        array_of<Float2>(call.buffers.terms)[operand_terms(token.index, word / kRunWords, row_words / kRunWords)] =
            terms;
    }
  }
  token.store_scale(1, squares);
}

#endif

}  // namespace ridge::hip
