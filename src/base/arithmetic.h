// Small integer helpers, such as division that rounds up.

#pragma once

#include <concepts>
#include <type_traits>

namespace ridge {

template <std::unsigned_integral T>
constexpr T ceil_div(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <std::unsigned_integral T>
constexpr T round_up(T value, std::type_identity_t<T> step) {
  return ceil_div(value, step) * step;
}

}  // namespace ridge
