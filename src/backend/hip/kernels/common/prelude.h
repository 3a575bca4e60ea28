#pragma once

// What every kernel starts with: its argument, its buffers, and the work that the lanes of a wave do together.

#include "backend/gpu/params/common.h"
#include "backend/hip/kernels/common/arithmetic.h"

namespace ridge::hip {

namespace params = gpu::params;

inline constexpr uint kLanes = 32;

// A kernel's one argument: its struct from params/, with an address in place of each buffer, and the size of its grid.
template <class Params>
struct Call : Params {
  uint threads;  // of a workgroup
  uint groups_x;
  uint groups_y;
  uint groups_z;
};

// A buffer as an array of T. Offsets have 32 bits, so that AMD's chips keep the address in scalar registers.
template <class T>
class Array {
 public:
  DEVICE explicit Array(T* first) : first_(first) {}

  DEVICE T& operator[](uint index) const { return *(T*)((const char*)first_ + index * uint{sizeof(T)}); }

  // For a uniform `index`, this costs no vector instruction.
  DEVICE Array from(uint index) const { return Array(&(*this)[index]); }

  template <class Other>
  DEVICE Array<Other> as() const {
    return Array<Other>((Other*)first_);
  }

 private:
  T* first_;
};

template <params::Access kAccess>
DEVICE uint64_t address_of(params::Buffer<kAccess> buffer) {
  return bit_cast<uint64_t>(buffer);
}

template <class T>
DEVICE Array<const T> array_of(params::In buffer) {
  return Array((const T*)(GLOBAL_MEMORY const T*)address_of(buffer));
}

template <class T, params::Access kAccess>
DEVICE Array<T> array_of(params::Buffer<kAccess> buffer) {
  return Array((T*)(GLOBAL_MEMORY T*)address_of(buffer));
}

// For a buffer that the kernel writes under no other name either, such as weights. Its loads can pass stores and
// barriers, and the uniform ones are scalar.
template <class T>
DEVICE Array<const T> constants_of(params::In buffer) {
  return Array((const T*)(UNCHANGING_MEMORY const T*)address_of(buffer));
}

DEVICE uint row_start(params::View view, uint row) { return view.offset + row * view.stride; }

DEVICE uint lane_index() { return thread_index() % kLanes; }
DEVICE uint fresh_lane() { return opaque_per_lane(thread_index()) % kLanes; }  // nothing of it is kept across a loop
DEVICE uint wave_index() { return uniform(thread_index() / kLanes); }

template <class T, class Move>
DEVICE T by_words(T value, Move move) {
  auto words = bit_cast<Vector<uint, sizeof(T) / 4>>(value);
  UNROLL(i, sizeof(T) / 4) words[i] = move(words[i]);
  return bit_cast<T>(words);
}

// Every lane that has not returned must take part in the following. `mask` and `lanes` are constant powers of two.
template <class T>
DEVICE T shuffle_xor(T value, uint mask) {
  return by_words(value, [&](uint word) INLINED { return word_of_lane_xor(word, mask); });
}

template <class T>
DEVICE T shuffle(T value, uint lane) {
  return by_words(value, [&](uint word) INLINED { return word_of_lane(word, lane); });
}

// Over each aligned group of so many lanes.
template <class T>
DEVICE T wave_sum(T value, uint lanes = kLanes) {
  UNROLL(bit, 5) {
    if ((1U << bit) < lanes) value += shuffle_xor(value, 1 << bit);
  }
  return value;
}

template <class T>
DEVICE T wave_max(T value, uint lanes = kLanes) {
  UNROLL(bit, 5) {
    if ((1U << bit) < lanes) value = max(value, shuffle_xor(value, 1 << bit));
  }
  return value;
}

}  // namespace ridge::hip
