#pragma once

// The activations, pages and slots of a program that runs on the host.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/page_buffer.h"
#include "graph/backend.h"

namespace ridge {

// A slice's place in host memory.
struct RowView {
  float* first = nullptr;
  size_t stride = 0;

  float* operator[](size_t row) const { return first + row * stride; }
};

// One op's pages or slots. What lies where inside each is the kernels' affair.
struct StateView {
  std::byte* first = nullptr;
  size_t stride = 0;

  template <class T>
  T* at(uint32_t index) const {
    return reinterpret_cast<T*>(first + index * stride);
  }
};

// A plan's activations and every sequence's state, in host memory.
class HostMemory {
 public:
  HostMemory(const Plan& plan, const Capacity& capacity);

  // Leaves the weights at zero.
  static MemoryNeed need(const Plan& plan, const Capacity& capacity);

  RowView rows(Slice slice) const;
  StateView pages(uint32_t op) const { return pages_.view(op); }
  StateView slots(uint32_t op) const { return slots_.view(op); }

  void copy_page(uint32_t from, uint32_t to) { pages_.copy(from, to); }
  void copy_slot(uint32_t from, uint32_t to) { slots_.copy(from, to); }
  std::span<std::byte> state(StatePart part, uint32_t index) const;
  void poison();

 private:
  // Pages or slots. One holds the parts of all ops, so memory is touched only as sequences grow.
  struct Pool {
    std::vector<size_t> offsets;
    size_t stride = 0;
    PageBuffer memory;

    void add_op(size_t bytes);
    StateView view(uint32_t op) const { return {memory.data() + offsets[op], stride}; }
    void copy(uint32_t from, uint32_t to);
  };

  const Plan& plan_;
  std::vector<PageBuffer> activations_;
  Pool pages_;
  Pool slots_;
};

// Makes the memory read as NaN, both in f32 and in f16.
void fill_with_nan(const PageBuffer& buffer);

}  // namespace ridge
