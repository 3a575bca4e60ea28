#pragma once

// Convolves one chunk for one value head, and makes all of its operands that S does not enter. Tokens past the span's
// end neither decay nor update the state.

#include "backend/hip/kernels/delta/record.h"

namespace ridge::hip {

// Four waves make the keys and four the queries. Then three multiply them, while the last four make the values.
template <uint kKeys>
class Preparation {
 public:
  DEVICE explicit Preparation(const Call<params::DeltaPrepare>& call)
      : buffers_(call.buffers),
        layer_{call.constants.layer, call.buffers.layer, call.arguments},
        span_(layer_.span(group_z())),
        head_(layer_, span_, group_x()),
        record_(record_of(layer_, group_z(), span_, group_y(), group_x())) {}

  DEVICE void run() const {
    SHARED Shared shared;
    if (group_y() * kChunk >= span_.rows) return;
    make_cues(shared);
    barrier();
    const uint wave = wave_index();
    if (wave >= kRuns) return make_values();
    if (wave == 0) return invert(shared);
    if (wave == 1) {
      UNROLL(i, 2) store_mixer(i == 0 ? kEarlyP : kLateP, products(shared, kChunk, i, i));
    } else if (wave == 2) {
      store_mixer(kAcrossMinusA, -products(shared, 0, 1, 0));
      store_mixer(kAcrossP, products(shared, kChunk, 1, 0));
    }
  }

 private:
  static constexpr uint kRun = kWordHalves;  // tokens that a wave convolves
  static constexpr uint kRuns = kChunk / kRun;

  struct Shared {
    Uint4 cues[2 * kChunk][kKeys / kWordHalves + 1];  // K, then Q
    Float4 blocks[kChunk][kTile / 4 + 1];             // those on the diagonal of diag(beta) A
    Float4 strengths[kChunk / 4];
    float running[kChunk];  // g
  };

  DEVICE static uint own_token() { return wave_index() % kRuns * kRun; }
  DEVICE Operands<kKeys>& operands() const { return array_of<Operands<kKeys>>(buffers_.operands)[record_]; }

  // Each lane gets its token's g.
  DEVICE float sum_decays(Shared& shared, float alpha, float beta) const {
    const uint lane = lane_index();
    const bool present = group_y() * kChunk + lane < span_.rows;
    float running = present ? layer_.log_decay(alpha, group_x()) : 0;
    float of_group = running;
    UNROLL(bit, 5) {
      const float other = shuffle_xor(of_group, 1 << bit);
      running += (lane >> bit & 1) != 0 ? other : 0;
      of_group += other;
    }
    if (wave_index() == 0) {
      shared.running[lane] = running;
      ((float*)shared.strengths)[lane] = present ? sigmoid(beta) : 0;
      if (lane == kChunk - 1) array_of<float>(buffers_.chunk_decays)[record_] = exp(running);
    }
    return running;
  }

  DEVICE void make_cues(Shared& shared) const {
    const uint lane = lane_index();
    const uint row = span_.first_row + min(group_y() * kChunk + lane, span_.rows - 1);
    const float alpha = layer_.alpha(row, group_x()), beta = layer_.beta(row, group_x());
    const bool keys = wave_index() < kRuns;
    const Channels channels = head_.channels(keys ? Role::Key : Role::Query);
    Convolved run = head_.convolve<kRun>(channels, group_y() * kChunk + own_token());
    const float running = sum_decays(shared, alpha, beta);
    const float reading = keys ? -exp(running) : exp(running);
    const bool stores = kKeys == kLargestHead || lane < kKeys / 4;
    UNROLL(i, kRun) {
      const uint line = wave_index() * kRun + i;
      run.values[i] = normalised(run.values[i], channels);
      const Uint2 reader = pack_halves(run.values[i] * shuffle(reading, own_token() + i));
      if (!stores) continue;
      ((Uint2*)shared.cues[line])[lane] = pack_halves(run.values[i]);
      ((Uint2*)operands().readers[line])[lane] = reader;
    }
    if (!keys) return;

    const float writing = exp(shuffle(running, kChunk - 1) - running);
    UNROLL(i, kRun) run.values[i] *= shuffle(writing, own_token() + i);
    UNROLL(j, 4) {
      Vector<Half, kRun> word;
      UNROLL(i, kRun) word[i] = Half(run.values[i][j]);
      if (stores) operands().writers[wave_index()][4 * lane + j] = bit_cast<Uint4>(word);
    }
  }

  DEVICE void make_values() const {
    const Channels channels = head_.channels(Role::Value);
    const Convolved run = head_.convolve<kRun>(channels, group_y() * kChunk + own_token());
    if (lane_index() >= layer_.padded_values() / 4) return;
    float* first = &values_of(layer_, buffers_, record_)[value_index(own_token(), 4 * lane_index())];
    UNROLL(i, kRun) *(Float4*)&first[i * kBand] = channels.has_lane() ? run.values[i] : 0;
  }

  // A tile of P if `first_line` is that of Q, or of A with a diagonal if it is that of K.
  DEVICE static FloatSums products(const Shared& shared, uint first_line, uint later, uint earlier) {
    FloatSums sums = 0;
    UNROLL(k, kKeys / kTile) {
      const auto tile = [&](uint first) INLINED {
        return load_operand([&](uint line, uint half)
                                INLINED -> auto& { return shared.cues[first + line][2 * k + half]; });
      };
      sums = multiply_halves(tile(first_line + later * kTile), tile(earlier * kTile), sums);
    }
    UNROLL(sum, 8) {
      const uint i = later * kTile + sum_line(sum), j = earlier * kTile + sum_place(sum);
      const float decayed = sums[sum] * exp(shared.running[i] - shared.running[j]);
      sums[sum] = earlier < later || j <= i ? decayed : 0;
    }
    return sums;
  }

  DEVICE void store_mixer(Mixer mixer, FloatSums sums) const {
    UNROLL(sum, 8) {
      Uint4& word = operands().mixers[mixer][sum_place(sum) / kWordHalves][sum_line(sum)];
      ((Half*)&word)[sum_place(sum) % kWordHalves] = Half(sums[sum]);
    }
  }

  // A lane solves for one row of a block's inverse, from its last entry back.
  DEVICE void invert(Shared& shared) const {
    UNROLL(block, 2) {
      const FloatSums sums = products(shared, 0, block, block);
      UNROLL(sum, 8) {
        const uint i = block * kTile + sum_line(sum);
        ((float*)shared.blocks[i])[sum_place(sum)] = sums[sum] * ((const float*)shared.strengths)[i];
      }
    }
    wave_barrier();
    const uint block = lane_index() / kTile, row = lane_index() % kTile;
    Float4 inverse[kTile / 4];
    UNROLL(j, kTile) inverse[j / 4][j % 4] = j == row;
    UNROLL(step, kTile - 1) {
      const uint k = kTile - 1 - step;
      UNROLL(j, k) inverse[j / 4][j % 4] -= inverse[k / 4][k % 4] * shared.blocks[block * kTile + k][j / 4][j % 4];
    }
    UNROLL(i, kTile / 4) inverse[i] *= shared.strengths[block * kTile / 4 + i];
    UNROLL(half, 2) {
      Uint4 word;
      word.lo = pack_halves(inverse[2 * half]);
      word.hi = pack_halves(inverse[2 * half + 1]);
      operands().mixers[block == 0 ? kEarlyT : kLateT][half][row] = word;
    }
  }

  const params::ChunkBuffers& buffers_;
  Layer layer_;
  params::Span span_;
  Head head_;
  uint record_;
};

}  // namespace ridge::hip
