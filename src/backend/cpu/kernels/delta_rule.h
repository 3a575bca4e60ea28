#pragma once

// The gated delta rule, token by token. The columns of a head's S are independent, so S is kept as strips of
// [key][a few vectors of values]; a strip stays in the L1 cache while a chunk of tokens passes over it.

#include <algorithm>

#include "backend/cpu/kernels/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace ridge::cpu::HWY_NAMESPACE {

inline constexpr uint32_t kChunkTokens = 32;
inline constexpr uint32_t kMaxDeltaSize = 128;
inline constexpr uint32_t kMaxTaps = 8;

using ChunkHeads = float[kChunkTokens][kMaxDeltaSize];

struct DeltaChunk {
  HWY_ALIGN ChunkHeads queries;
  HWY_ALIGN ChunkHeads keys;
  HWY_ALIGN ChunkHeads values;  // the rule replaces them by its results
  float decays[kChunkTokens];
  float betas[kChunkTokens];
  uint32_t first;  // within the span
  uint32_t tokens;
};

inline float* slot_of(const DeltaSpan& source) {
  return source.step.memory.slots(source.step.op).at<float>(source.span.slot);
}

// Convolves one head's channels over a chunk. After the span's last chunk, moves their history on.
inline void convolve(const DeltaSpan& source, const DeltaChunk& chunk, uint32_t channel, uint32_t size,
                     ChunkHeads& heads) {
  const DeltaNet& op = source.op;
  const size_t width = op.mixed.width;
  const uint32_t past = op.taps - 1;
  const RowView mixed = source.step.memory.rows(op.mixed);
  const RowView history{slot_of(source) + size_t{op.value_heads} * op.key_size * op.value_size + channel, width};
  if (source.span.position + chunk.first == 0) {
    for (uint32_t row = 0; row < past; ++row) std::fill_n(history[row], size, 0.0F);
  }

  const float* window[kChunkTokens + kMaxTaps];
  for (uint32_t i = 0; i < past + chunk.tokens; ++i) {
    const uint32_t row = chunk.first + i;
    window[i] = row < past ? history[row] : mixed[source.first_row + row - past] + channel;
  }
  for (uint32_t token = 0; token < chunk.tokens; ++token) {
    for (uint32_t i = 0; i < size; i += kLanes) {
      prefetch(window[token + past] + i + kChunkTokens * mixed.stride, sizeof(Floats));
      Floats sum = hn::Zero(kF32);
      for (uint32_t tap = 0; tap <= past; ++tap) {
        const Floats weights = load_head(source.convolution + tap * width + channel, i, size);
        sum = hn::MulAdd(weights, load_head(window[token + tap], i, size), sum);
      }
      hn::Store(silu(sum), kF32, heads[token] + i);
    }
  }
  if (chunk.first + chunk.tokens == source.span.rows && source.step.pass != Pass::Verify) {
    for (uint32_t row = 0; row < past; ++row) std::copy_n(window[chunk.tokens + row], size, history[row]);
  }
}

inline void scale_to_length(ChunkHeads& heads, uint32_t tokens, uint32_t size, float length) {
  for (uint32_t token = 0; token < tokens; ++token) {
    scale_head(heads[token], size, length / std::sqrt(sum_of_squares(heads[token], size) + 1e-6F));
  }
}

// One pass over the strip updates it, reads it with the token's query, and reads it with the next token's key.
template <uint32_t kVectors, class D>
HWY_INLINE void update_strip(D d, float* HWY_RESTRICT strip, uint32_t key_size, uint32_t column, DeltaChunk& chunk) {
  constexpr size_t kStep = hn::MaxLanes(D());
  hn::Vec<D> recalled[kVectors];
  RIDGE_UNROLL
  for (auto& sum : recalled) sum = hn::Zero(d);
  for (size_t i = 0; i < key_size; ++i) {
    prefetch(strip + (key_size + i) * kVectors * kStep, sizeof recalled);  // the next strip
    RIDGE_UNROLL
    for (uint32_t v = 0; v < kVectors; ++v) {
      const auto state = hn::LoadU(d, strip + (i * kVectors + v) * kStep);
      recalled[v] = hn::MulAdd(state, hn::Set(d, chunk.keys[0][i]), recalled[v]);
    }
  }

  for (uint32_t token = 0; token < chunk.tokens; ++token) {
    const auto decay = hn::Set(d, chunk.decays[token]);
    const float* next_key = chunk.keys[std::min(token + 1, chunk.tokens - 1)];
    float* values = chunk.values[token] + column;
    hn::Vec<D> updates[kVectors];
    hn::Vec<D> results[kVectors];
    RIDGE_UNROLL
    for (uint32_t v = 0; v < kVectors; ++v) {
      const auto error = hn::NegMulAdd(decay, recalled[v], hn::LoadU(d, values + v * kStep));
      updates[v] = hn::Mul(error, hn::Set(d, chunk.betas[token]));
      recalled[v] = results[v] = hn::Zero(d);
    }
    for (size_t i = 0; i < key_size; ++i) {
      const auto key = hn::Set(d, chunk.keys[token][i]);
      const auto query = hn::Set(d, chunk.queries[token][i]);
      const auto next = hn::Set(d, next_key[i]);
      RIDGE_UNROLL
      for (uint32_t v = 0; v < kVectors; ++v) {
        float* place = strip + (i * kVectors + v) * kStep;
        const auto state = hn::MulAdd(key, updates[v], hn::Mul(hn::LoadU(d, place), decay));
        hn::StoreU(state, d, place);
        results[v] = hn::MulAdd(state, query, results[v]);
        recalled[v] = hn::MulAdd(state, next, recalled[v]);
      }
    }
    RIDGE_UNROLL
    for (uint32_t v = 0; v < kVectors; ++v) hn::StoreU(results[v], d, values + v * kStep);
  }
}

inline void update_state(float* state, uint32_t key_size, uint32_t value_size, DeltaChunk& chunk) {
  uint32_t column = 0;
  for (; column + 2 * kLanes <= value_size; column += 2 * kLanes) {
    update_strip<2>(kF32, state + column * key_size, key_size, column, chunk);
  }
  for (; column < value_size; column += hn::Lanes(kUpTo8)) {
    update_strip<1>(kUpTo8, state + column * key_size, key_size, column, chunk);
  }
}

inline void run_value_head(const DeltaSpan& source, uint32_t head, DeltaChunk& chunk) {
  const DeltaNet& op = source.op;
  const HostMemory& memory = source.step.memory;
  const uint32_t size = op.value_size;
  const uint32_t first_row = source.first_row + chunk.first;
  convolve(source, chunk, 2 * op.key_heads * op.key_size + head * size, size, chunk.values);
  for (uint32_t token = 0; token < chunk.tokens; ++token) {
    prefetch(memory.rows(op.gate)[first_row + token] + head * size, size * sizeof(float));
    prefetch(memory.rows(op.output)[first_row + token] + head * size, size * sizeof(float));
    const float alpha = memory.rows(op.alpha)[first_row + token][head] + op.decay_bias[head];
    const float softplus = std::max(alpha, 0.0F) + std::log1p(std::exp(-std::abs(alpha)));
    chunk.decays[token] = std::exp(op.decay_rate[head] * softplus);
    chunk.betas[token] = 1 / (1 + std::exp(-memory.rows(op.beta)[first_row + token][head]));
  }

  float* state = slot_of(source) + size_t{head} * op.key_size * size;
  if (source.span.position + chunk.first == 0) std::fill_n(state, op.key_size * size, 0.0F);
  if (source.step.pass == Pass::Verify) {
    static_assert(kMaxVerifiedRows <= kChunkTokens);
    HWY_ALIGN float copy[kMaxDeltaSize * kMaxDeltaSize];
    std::copy_n(state, op.key_size * size, copy);
    update_state(copy, op.key_size, size, chunk);
  } else {
    update_state(state, op.key_size, size, chunk);
  }
  if (source.step.pass == Pass::Keep) return;

  for (uint32_t token = 0; token < chunk.tokens; ++token) {
    const float* gate = memory.rows(op.gate)[first_row + token] + head * size;
    float* output = memory.rows(op.output)[first_row + token] + head * size;
    normalise_head(chunk.values[token], size, op.norm);
    for (uint32_t i = 0; i < size; i += kLanes) {
      const Floats z = load_head(gate, i, size);
      const Floats factor = gated(op.sigmoid_gate ? splat(1) : z, z);
      store_head(hn::Mul(load_head(chunk.values[token], i, size), factor), output, i, size);
    }
  }
}

inline void run_delta_heads(const DeltaSpan& source, uint32_t key_head) {
  const DeltaNet& op = source.op;
  const uint32_t size = op.key_size;
  const uint32_t users = op.value_heads / op.key_heads;
  DeltaChunk chunk;
  for (chunk.first = 0; chunk.first < source.span.rows; chunk.first += kChunkTokens) {
    chunk.tokens = std::min(kChunkTokens, source.span.rows - chunk.first);
    convolve(source, chunk, key_head * size, size, chunk.queries);
    convolve(source, chunk, (op.key_heads + key_head) * size, size, chunk.keys);
    scale_to_length(chunk.queries, chunk.tokens, size, 1 / std::sqrt(static_cast<float>(size)));
    scale_to_length(chunk.keys, chunk.tokens, size, 1);
    for (uint32_t i = 0; i < users; ++i) {
      run_value_head(source, op.order == HeadOrder::Tiled ? i * op.key_heads + key_head : key_head * users + i, chunk);
    }
  }
}

}  // namespace ridge::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
