#include "backend/host/host_memory.h"

#include <algorithm>

#include "backend/host/attention_caches.h"
#include "backend/host/journal.h"

namespace ridge {
namespace {

size_t buffer_bytes(const ActivationBuffer& buffer, const Capacity& capacity) {
  return size_t{buffer.rows == Rows::Tokens ? capacity.rows : capacity.outputs} * buffer.stride * sizeof(float);
}

}  // namespace

HostMemory::HostMemory(const Plan& plan, const Capacity& capacity) : plan_(plan) {
  for (const ActivationBuffer& buffer : plan.buffers) activations_.emplace_back(buffer_bytes(buffer, capacity));
  for (const Op& op : plan.ops) {
    pages_.add_op(state_size(op).paged_bytes_per_token * kPageTokens);
    slots_.add_op(state_size(op).recurrent_bytes_per_slot);
  }
  pages_.memory = PageBuffer(pages_.stride * capacity.pages);
  slots_.memory = PageBuffer(slots_.stride * capacity.slots);
}

MemoryNeed HostMemory::need(const Plan& plan, const Capacity& capacity) {
  const StateSize state = plan.state();
  MemoryNeed need{.state = state.paged_bytes_per_token * kPageTokens * capacity.pages +
                           state.recurrent_bytes_per_slot * capacity.slots};
  for (const ActivationBuffer& buffer : plan.buffers) need.scratch += buffer_bytes(buffer, capacity);
  need.scratch += Journal::bytes(plan, capacity) + AttentionCaches::bytes(plan, capacity);
  return need;
}

RowView HostMemory::rows(Slice slice) const {
  return {activations_[slice.buffer].data<float>() + slice.offset, plan_.buffers[slice.buffer].stride};
}

std::span<std::byte> HostMemory::state(StatePart part, uint32_t index) const {
  const Pool& pool = part == StatePart::Page ? pages_ : slots_;
  return {pool.memory.data() + index * pool.stride, pool.stride};
}

void HostMemory::poison() {
  for (const PageBuffer& buffer : activations_) fill_with_nan(buffer);
  fill_with_nan(pages_.memory);
  fill_with_nan(slots_.memory);
}

void HostMemory::Pool::add_op(size_t bytes) {
  offsets.push_back(stride);
  stride += bytes;
}

void HostMemory::Pool::copy(uint32_t from, uint32_t to) {
  if (from != to) std::copy_n(memory.data() + from * stride, stride, memory.data() + to * stride);
}

void fill_with_nan(const PageBuffer& buffer) { std::fill_n(buffer.data(), buffer.size(), std::byte{0xff}); }

}  // namespace ridge
