#pragma once

// Short vectors, and the small functions on them that all kernels use.

#include "backend/hip/kernels/common/vendor.h"

#define UNROLL(i, count) _Pragma("unroll") for (uint i = 0; i < (count); ++i)

namespace ridge::hip {

using Uint2 = Vector<uint, 2>;
using Uint4 = Vector<uint, 4>;
using Int2 = Vector<int, 2>;
using Float2 = Vector<float, 2>;
using Float4 = Vector<float, 4>;
using Half4 = Vector<Half, 4>;

inline constexpr float kLog2E = 1.44269504F;

template <class To, class From>
DEVICE To bit_cast(From from) {
  return __builtin_bit_cast(To, from);
}

// Converts each element's value. A cast would keep the vector's bits.
template <class To, class From>
DEVICE To convert(From from) {
  return __builtin_convertvector(from, To);
}

// The second argument is converted to the type of the first. Floats ignore a NaN.
template <class T, class Other>
DEVICE T min(T a, Other b) {
  return __builtin_elementwise_min(a, T(b));
}

template <class T, class Other>
DEVICE T max(T a, Other b) {
  return __builtin_elementwise_max(a, T(b));
}

template <class T, class Other>
DEVICE T clamp(T x, Other low, Other high) {
  return min(max(x, low), high);
}

template <class T>
DEVICE T abs(T x) {
  return __builtin_elementwise_abs(x);
}

template <class T>
DEVICE T fma(T a, T b, T c) {
  return __builtin_elementwise_fma(a, b, c);
}

// Has the value computed here. The compiler may otherwise put that off, and keep all its operands in registers.
DEVICE float settled(float value) { return bit_cast<float>(opaque_per_lane(bit_cast<uint>(value))); }

DEVICE constexpr uint ceil_div(uint a, uint b) { return (a + b - 1) / b; }

DEVICE float largest(Float4 v) { return max(max(v.x, v.y), max(v.z, v.w)); }
DEVICE float total(Float4 v) { return (v.x + v.y) + (v.z + v.w); }
DEVICE float dot(Float2 a, Float2 b) { return fma(a.x, b.x, a.y * b.y); }
DEVICE float dot(Float4 a, Float4 b, float sum = 0) {
  UNROLL(i, 4) sum = fma(a[i], b[i], sum);
  return sum;
}

DEVICE float exp(float x) { return exp2(x * kLog2E); }
DEVICE float log(float x) { return log2(x) * (1 / kLog2E); }
DEVICE float sigmoid(float x) { return 1 / (1 + exp(min(-x, 80))); }
DEVICE Float4 sigmoid(Float4 x) { return {sigmoid(x.x), sigmoid(x.y), sigmoid(x.z), sigmoid(x.w)}; }
DEVICE float silu(float x) { return x * sigmoid(x); }
DEVICE Float4 silu(Float4 x) { return x * sigmoid(x); }
DEVICE float gelu(float x) { return x * sigmoid(1.5957691F * x * (1 + 0.044715F * x * x)); }

DEVICE Uint2 pack_halves(Float4 v) { return bit_cast<Uint2>(convert<Half4>(v)); }
DEVICE Float4 unpack_halves(Uint2 bits) { return convert<Float4>(bit_cast<Half4>(bits)); }
DEVICE Float2 unpack_halves(uint bits) { return convert<Float2>(bit_cast<Half2>(bits)); }

DEVICE float dot_halves(Uint4 a, Uint4 b, float sum) {
  UNROLL(i, 4) sum = dot_pair(bit_cast<Half2>(uint{a[i]}), bit_cast<Half2>(uint{b[i]}), sum);
  return sum;
}

DEVICE int dot_words(Uint4 a, Uint4 b, int sum) {
  UNROLL(i, 4) sum = dot_bytes(a[i], b[i], sum);
  return sum;
}

// Four signed bytes from values within [-127, 127]. Adding 1.5 * 2^23 leaves the rounded integer in the low bits.
DEVICE uint pack_bytes(Float4 v) {
  const auto bits = bit_cast<Uint4>(v + 12582912.0F);
  return choose_bytes(choose_bytes(bits.x, bits.y, 0x0400), choose_bytes(bits.z, bits.w, 0x0400), 0x05040100);
}

DEVICE Float4 unpack_bytes(uint bits) { return convert<Float4>(bit_cast<Vector<int8_t, 4>>(bits)); }

}  // namespace ridge::hip
