#pragma once

// The arithmetic of the ops that the reference and the CPU share.

#include <array>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <span>

#include "graph/ops.h"

namespace ridge {

inline float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
inline float tanh_gelu(float x) { return x / (1 + std::exp(-1.5957691F * x * (1 + 0.044715F * x * x))); }

// Separate sums let the compiler use vectors.
inline float dot(const float* a, const float* b, size_t count) {
  std::array<float, 16> sums{};
  size_t i = 0;
  for (; i + sums.size() <= count; i += sums.size()) {
    for (size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  return std::inner_product(a + i, a + count, b + i, std::reduce(sums.begin(), sums.end()));
}

// With the weights from `first` on.
inline void normalise(std::span<float> values, const Norm& norm, size_t first = 0) {
  const float factor = 1 / std::sqrt(dot(values.data(), values.data(), values.size()) / values.size() + norm.epsilon);
  for (size_t i = 0; i < values.size(); ++i) values[i] *= factor * norm.weight[first + i];
}

}  // namespace ridge
