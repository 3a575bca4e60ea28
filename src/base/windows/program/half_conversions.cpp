// The functions that clang calls to convert _Float16 without F16C. MinGW's own pass it in other registers, and so would
// give wrong numbers.

#include <algorithm>
#include <bit>
#include <cstdint>

namespace {

constexpr uint32_t kInfinity = 0x7C00;
constexpr uint32_t kQuiet = 0x200;
constexpr uint32_t kSmallestNormal = 0x400;

uint16_t nearest_half(double value) {
  const auto bits = std::bit_cast<uint64_t>(value);
  const uint32_t sign = bits >> 48 & 0x8000;
  const uint64_t fraction = bits & ((uint64_t{1} << 52) - 1);
  if (value != value) return sign | kInfinity | kQuiet | fraction >> 42;  // NOLINT(misc-redundant-expression)
  const int exponent = std::max(static_cast<int>(bits >> 52 & 0x7FF) - 1023, -26);
  const int shift = 42 + std::max(-14 - exponent, 0);
  const uint64_t digits = fraction | uint64_t{1} << 52;
  // To the nearest, and ties to even. The leading digit and any carry add to the exponent.
  const uint64_t rounded = (digits + (uint64_t{1} << (shift - 1)) - 1 + (digits >> shift & 1)) >> shift;
  return sign | std::min<uint64_t>((std::max(exponent + 14, 0) << 10) + rounded, kInfinity);
}

}  // namespace

extern "C" {

float __extendhfsf2(_Float16 value) {
  const uint32_t bits = std::bit_cast<uint16_t>(value);
  const uint32_t magnitude = bits & 0x7FFF;
  uint32_t result = (magnitude << 13) + ((magnitude >= kInfinity ? 255 - 31 : 127 - 15) << 23);
  if (magnitude < kSmallestNormal) result = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>((bits & 0x8000) << 16 | result);
}

_Float16 __truncsfhf2(float value) { return std::bit_cast<_Float16>(nearest_half(value)); }

_Float16 __truncdfhf2(double value) { return std::bit_cast<_Float16>(nearest_half(value)); }
}
