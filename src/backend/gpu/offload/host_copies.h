#pragma once

// The copies of offloaded experts that the host keeps, and how its memory is shared between their forms.

#include <memory>
#include <vector>

#include "backend/gpu/kernels/experts/expert_store.h"
#include "backend/gpu/offload/copier.h"
#include "backend/gpu/offload/miss_plan.h"
#include "backend/gpu/runtime/executor.h"
#include "base/page_buffer.h"
#include "graph/host_experts.h"

namespace ridge::gpu {

// The share of all offloaded layers' experts that the host keeps in each form.
struct HostBudget {
  double for_cpu = 0;
  double for_gpu = 0;
  double pinned = 0;  // part of that
  bool reads_file = false;
};

// `uncached` is the share that the GPU lacks. Those need two forms: one for the CPU, and one to copy from, which
// without enough memory is the file's own pages.
HostBudget share_host_memory(double all_bytes, double uncached, double host_bytes, double pinned_bytes);

// For a GPU that shares the host's RAM: only the experts that it lacks, and only for the CPU.
HostBudget one_host_copy(double all_bytes, double uncached, double host_bytes);

// One layer's experts in the host's memory. The mapped file has them all; these copies only save repacking.
class HostCopies {
 public:
  // `priority` lists the experts, those most worth a copy first.
  HostCopies(Executor& executor, const ExpertLayer& layer, std::span<const uint32_t> priority,
             const HostBudget& budget);

  const Shelf& pinned() const { return pinned_; }
  const Shelf& packed_for_cpu() const { return for_cpu_; }
  uint64_t pinned_bytes() const { return pinned_memory_ ? pinned_memory_->bytes() : 0; }
  uint64_t bytes() const { return pinned_bytes() + unpinned_memory_.size() + cpu_memory_.size(); }

  // Of a pinned expert.
  std::optional<BufferCopy> copy(uint32_t expert, const Buffer& target, uint64_t offset) const;

  // Writes any experts, one after another, in the GPU's layout. Even one keeps all threads busy.
  void stage(std::span<const uint32_t> experts, std::byte* target) const;

  // Packs the expert if need be, in place of one that is cached or less busy. Null if there is no such place.
  const std::byte* for_cpu(uint32_t expert, const Demand& demand, const LayerState& state);

 private:
  std::byte* cpu_slot(uint32_t slot) const { return cpu_memory_.data() + slot * cpu_bytes_; }

  const ExpertLayer* layer_;
  HostExperts* cpu_;
  size_t cpu_bytes_;
  Shelf pinned_;
  Shelf unpinned_;
  Shelf for_cpu_;
  std::unique_ptr<Buffer> pinned_memory_;
  PageBuffer unpinned_memory_;
  PageBuffer cpu_memory_;
};

}  // namespace ridge::gpu
