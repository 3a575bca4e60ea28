#pragma once

// Reading the arguments of the kernel's requests.

#include <bit>
#include <cstdint>
#include <span>

namespace emulator {

template <class T>
T& as(void* argument) {
  return *static_cast<T*>(argument);
}

// Requests hold pointers as numbers.
template <class T>
std::span<T> array_at(uint64_t pointer, size_t count) {
  return {std::bit_cast<T*>(pointer), count};
}

}  // namespace emulator
