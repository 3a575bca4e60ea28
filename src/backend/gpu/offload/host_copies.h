#pragma once

// One layer's experts in RAM. Each is there at most once, and that copy serves both the CPU and the GPU.

#include <memory>
#include <optional>
#include <span>

#include "backend/gpu/offload/copier.h"
#include "backend/gpu/offload/host_budget.h"
#include "backend/gpu/offload/miss_plan.h"
#include "base/page_buffer.h"
#include "base/thread_pool.h"

namespace ridge::gpu {

// The first slots are pinned, so that the GPU can copy from them. The others must be staged.
class HostCopies {
 public:
  // `priority` lists the uncached experts and then the cached, each those most worth a copy first.
  HostCopies(Device& device, ThreadPool& threads, const ExpertLayer& layer, std::span<const uint32_t> priority,
             const HostBudget& budget);

  const Shelf& shelf() const { return shelf_; }
  uint32_t pinned_slots() const { return pinned_slots_; }
  bool is_pinned(uint32_t expert) const { return shelf_.slot(expert).value_or(pinned_slots_) < pinned_slots_; }
  uint64_t pinned_bytes() const { return pinned_slots_ * expert_bytes_; }
  uint64_t bytes() const { return shelf_.held().size() * expert_bytes_; }

  // Of a pinned expert.
  std::optional<BufferCopy> copy(uint32_t expert, const Buffer& target, uint64_t offset) const;

  // Writes any experts, one after another. Even one keeps all threads busy.
  void stage(std::span<const uint32_t> experts, std::byte* target) const;

  // Reads the expert from the file if need be, in place of one that is cached or less busy. Null if there is none.
  const std::byte* fetch(uint32_t expert, const Demand& demand, const LayerState& state);

  // Gives the slot of `leaving` to the expert, whose bytes are at `source`.
  void replace(uint32_t leaving, uint32_t expert, const std::byte* source);

 private:
  std::byte* address(uint32_t slot) const;
  void copy_part(const std::byte* source, std::byte* target, uint32_t part, uint32_t parts) const;

  ThreadPool& threads_;
  const ExpertLayer& layer_;
  uint64_t expert_bytes_;
  Shelf shelf_;
  uint32_t pinned_slots_ = 0;
  std::unique_ptr<Buffer> pinned_;
  PageBuffer unpinned_;
};

}  // namespace ridge::gpu
