#pragma once

// The rotation of the MQ types: R = diag(second signs) H diag(first signs) / 16, with H the Hadamard matrix of order
// 256. R is orthogonal, so a product of rotated weights and rotated inputs is that of the plain ones.

#include <array>
#include <cstdint>
#include <span>

namespace ridge {

inline constexpr uint32_t kRotationSize = 256;

consteval std::array<float, kRotationSize> rotation_signs(uint32_t state) {
  std::array<float, kRotationSize> signs{};
  for (float& sign : signs) {
    state = (1103515245 * state + 12345) & 0x7FFFFFFF;
    sign = (state >> 16 & 1) != 0 ? 1 : -1;
  }
  return signs;
}

inline constexpr std::array<float, kRotationSize> kFirstSigns = rotation_signs(42);
inline constexpr std::array<float, kRotationSize> kSecondSigns = rotation_signs(1042);

// Both take whole runs of kRotationSize values.
void rotate(std::span<float> values);
void rotate_back(std::span<float> values);

}  // namespace ridge
