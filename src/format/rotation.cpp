#include "format/rotation.h"

#include <cstddef>

namespace ridge {
namespace {

using Signs = std::array<float, kRotationSize>;

// With its distance a constant, the compiler vectorises a stage.
template <uint32_t kDistance = 1>
void hadamard(float* run) {
  for (uint32_t first = 0; first < kRotationSize; first += 2 * kDistance) {
    float* pairs = run + first;
    for (uint32_t i = 0; i < kDistance; ++i) {
      const float low = pairs[i];
      const float high = pairs[i + kDistance];
      pairs[i] = low + high;
      pairs[i + kDistance] = low - high;
    }
  }
  if constexpr (2 * kDistance < kRotationSize) hadamard<2 * kDistance>(run);
}

void transform(std::span<float> values, const Signs& before, const Signs& after) {
  for (size_t first = 0; first < values.size(); first += kRotationSize) {
    float* run = &values[first];
    for (uint32_t i = 0; i < kRotationSize; ++i) run[i] *= before[i];
    hadamard(run);
    for (uint32_t i = 0; i < kRotationSize; ++i) run[i] *= after[i] / 16;
  }
}

}  // namespace

void rotate(std::span<float> values) { transform(values, kFirstSigns, kSecondSigns); }

void rotate_back(std::span<float> values) { transform(values, kSecondSigns, kFirstSigns); }

}  // namespace ridge
