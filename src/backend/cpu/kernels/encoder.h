#pragma once

// The kernels of an encoder: LayerNorm, activations, and attention without a mask.

#include <algorithm>
#include <limits>

#include "backend/cpu/kernels/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace ridge::cpu::HWY_NAMESPACE {

// Values from `index` on, of a row of any width. Lanes beyond it are zero.
HWY_INLINE Floats load_within(const float* row, uint32_t index, uint32_t width) {
  return index + kLanes <= width ? hn::LoadU(kF32, row + index) : hn::LoadN(kF32, row + index, width - index);
}

HWY_INLINE void store_within(Floats values, float* row, uint32_t index, uint32_t width) {
  if (index + kLanes <= width) {
    hn::StoreU(values, kF32, row + index);
  } else {
    hn::StoreN(values, kF32, row + index, width - index);
  }
}

inline void layer_norm_row(const LayerNorm& op, float* input, const float* branch, float* output) {
  const uint32_t width = op.input.width;
  Floats sums = hn::Zero(kF32);
  for (uint32_t i = 0; i < width; i += kLanes) {
    Floats x = load_within(input, i, width);
    if (branch != nullptr) {
      x = hn::Add(x, load_within(branch, i, width));
      store_within(x, input, i, width);
    }
    sums = hn::Add(sums, x);
  }
  const Floats mean = splat(hn::ReduceSum(kF32, sums) / width);
  for (uint32_t i = 0; i < width; i += kLanes)
    store_within(hn::Sub(load_within(input, i, width), mean), output, i, width);
  const Floats factor = splat(norm_factor(op.norm, output, width));
  for (uint32_t i = 0; i < width; i += kLanes) {
    const Floats scale = hn::Mul(factor, load_within(op.norm.weight.data(), i, width));
    store_within(hn::MulAdd(load_within(output, i, width), scale, load_within(op.bias.data(), i, width)), output, i,
                 width);
  }
}

// With formula 7.1.26 of Abramowitz and Stegun for erf, which is off by less than 2e-7.
HWY_INLINE Floats exact_gelu(Floats x) {
  const Floats size = hn::Abs(x);
  const Floats t = hn::Div(splat(1), hn::MulAdd(size, splat(0.3275911F * 0.70710678F), splat(1)));
  constexpr float kSeries[] = {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F};
  Floats series = splat(1.061405429F);
  RIDGE_UNROLL
  for (const float coefficient : kSeries) series = hn::MulAdd(series, t, splat(coefficient));
  const Floats tail = hn::Mul(hn::Mul(series, t), exponential(hn::Mul(hn::Mul(x, x), splat(-0.5F))));
  return hn::Mul(splat(0.5F), hn::NegMulAdd(size, tail, hn::Add(x, size)));
}

inline void activate_row(Activation function, float* values, uint32_t count) {
  for (uint32_t i = 0; i < count; i += kLanes) {
    const Floats x = load_within(values, i, count);
    const Floats result = function == Activation::Gelu       ? exact_gelu(x)
                          : function == Activation::TanhGelu ? gelu(x)
                                                             : hn::Sub(gated(splat(2), hn::Add(x, x)), splat(1));
    store_within(result, values, i, count);
  }
}

// Attention with a query in each lane. Keys and values are broadcast from where they lie, so nothing is packed but the
// queries, and the softmax needs no sum across lanes.
class QueryLanes {
 public:
  static constexpr uint32_t kQueries = 2 * kLanes;

  QueryLanes(const FullTile& tile, uint32_t first) : tile_(tile), first_(first) {
    const float scale = 1 / std::sqrt(static_cast<float>(tile.head_size));
    for (uint32_t lane = 0; lane < kQueries; ++lane) {
      const float* query = tile.queries[std::min(first + lane, tile.query_count - 1)];
      for (uint32_t i = 0; i < tile.head_size; ++i) queries_[i * kQueries + lane] = query[i] * scale;
    }
    std::fill_n(sums_, tile.head_size * kQueries, 0.0F);
    std::ranges::fill(peaks_, std::numeric_limits<float>::lowest());
    std::ranges::fill(totals_, 0.0F);
  }

  void attend() {
    for (uint32_t first_key = 0; first_key < tile_.key_count; first_key += kKeys) {
      const uint32_t keys = std::min(kKeys, tile_.key_count - first_key);
      score(first_key, keys);
      weigh(keys);
      add_values(first_key, keys);
    }
    for (uint32_t lane = 0; lane < std::min(kQueries, tile_.query_count - first_); ++lane) {
      float* output = tile_.output[first_ + lane];
      const float factor = 1 / totals_[lane];
      for (uint32_t i = 0; i < tile_.head_size; ++i) output[i] = sums_[i * kQueries + lane] * factor;
    }
  }

 private:
  static constexpr uint32_t kKeys = 64;  // at a time
  static constexpr uint32_t kItems = 4;  // keys, or columns of the values, whose sums are in registers at once

  // sums[2 i + half] += the sum over steps s of that half of lanes[s], times items[i][s * stride]
  static HWY_INLINE void multiply(const float* lanes, const float* const (&items)[kItems], size_t stride,
                                  uint32_t steps, Floats (&sums)[2 * kItems]) {
    for (size_t step = 0; step < steps; ++step, lanes += kQueries) {
      const Floats halves[2] = {hn::Load(kF32, lanes), hn::Load(kF32, lanes + kLanes)};
      RIDGE_UNROLL
      for (uint32_t i = 0; i < 2 * kItems; ++i)
        sums[i] = hn::MulAdd(halves[i % 2], splat(items[i / 2][step * stride]), sums[i]);
    }
  }

  void score(uint32_t first_key, uint32_t count) {
    for (uint32_t key = 0; key < count; key += kItems) {
      const float* keys[kItems];
      Floats scores[2 * kItems];
      RIDGE_UNROLL
      for (uint32_t i = 0; i < kItems; ++i) keys[i] = tile_.keys[first_key + std::min(key + i, count - 1)];
      RIDGE_UNROLL
      for (Floats& each : scores) each = hn::Zero(kF32);
      multiply(queries_, keys, 1, tile_.head_size, scores);
      RIDGE_UNROLL
      for (uint32_t i = 0; i < 2 * kItems; ++i) hn::Store(scores[i], kF32, weights_ + key * kQueries + i * kLanes);
    }
  }

  // Turns the scores into weights, relative to the highest score so far.
  void weigh(uint32_t count) {
    for (uint32_t half = 0; half < kQueries; half += kLanes) {
      const Floats earlier = hn::Load(kF32, peaks_ + half);
      Floats peak = earlier;
      for (uint32_t key = 0; key < count; ++key) peak = hn::Max(peak, hn::Load(kF32, weights_ + key * kQueries + half));
      const Floats rescale = exponential(hn::Sub(earlier, peak));
      Floats total = hn::Mul(hn::Load(kF32, totals_ + half), rescale);
      for (uint32_t key = 0; key < count; ++key) {
        float* place = weights_ + key * kQueries + half;
        const Floats weight = exponential(hn::Sub(hn::Load(kF32, place), peak));
        hn::Store(weight, kF32, place);
        total = hn::Add(total, weight);
      }
      hn::Store(peak, kF32, peaks_ + half);
      hn::Store(total, kF32, totals_ + half);
      hn::Store(rescale, kF32, rescales_ + half);
    }
  }

  void add_values(uint32_t first_key, uint32_t count) {
    for (uint32_t column = 0; column < tile_.head_size; column += kItems) {
      const float* values = tile_.values[first_key] + column;
      float* place = sums_ + column * kQueries;
      Floats sums[2 * kItems];
      RIDGE_UNROLL
      for (uint32_t i = 0; i < 2 * kItems; ++i)
        sums[i] = hn::Mul(hn::Load(kF32, place + i * kLanes), hn::Load(kF32, rescales_ + i % 2 * kLanes));
      multiply(weights_, {values, values + 1, values + 2, values + 3}, tile_.values.stride, count, sums);
      RIDGE_UNROLL
      for (uint32_t i = 0; i < 2 * kItems; ++i) hn::Store(sums[i], kF32, place + i * kLanes);
    }
  }

  const FullTile& tile_;
  uint32_t first_;
  // Each is [index][lane].
  alignas(64) float queries_[kMaxHeadSize * kQueries];
  alignas(64) float sums_[kMaxHeadSize * kQueries];
  alignas(64) float weights_[kKeys * kQueries];
  alignas(64) float peaks_[kQueries];
  alignas(64) float totals_[kQueries];
  alignas(64) float rescales_[kQueries];
};

inline void attend_tile(const FullTile& tile) {
  for (uint32_t first = 0; first < tile.query_count; first += QueryLanes::kQueries) QueryLanes(tile, first).attend();
}

}  // namespace ridge::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
