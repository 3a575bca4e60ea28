#pragma once

// Knows where each offloaded expert is, and keeps the busy ones on the GPU.

#include <memory>
#include <span>
#include <vector>

#include "backend/gpu/offload/delivery.h"
#include "backend/gpu/offload/expert_usage.h"
#include "backend/gpu/runtime/transfer.h"
#include "graph/host_experts.h"

namespace ridge::gpu {

// Layers are counted as in the store; whole ones have nothing here.
class ExpertCache {
 public:
  ExpertCache(Executor& executor, const ExpertStore& store, const Buffers& buffers, const LoadOptions& options);

  ExpertUsage& usage() { return usage_; }
  LayerState state(size_t layer) const;
  Supply supply(size_t layer);

  // As measured on loading.
  const ExpertWork& costs() const { return costs_; }

  // Without the counts of routes and copies.
  const OffloadReport& report() const { return report_; }

  // Gives the uploads their slots, which the caller then fills.
  void admit(size_t layer, std::span<const Upload> uploads);

  // Adds to `sums`. The jobs need not say where their weights are.
  void compute(size_t layer, std::span<ExpertJob> jobs, const Demand& demand, const float* inputs, float* sums);

  // Between steps. Where RAM lacks some of the cached experts, it copies a few idle ones back, so that they can leave.
  void trade_copies();

 private:
  HostBudget plan_host_memory(const OffloadOptions& options) const;
  void fill(size_t layer, const HostBudget& budget, Copier& copier);
  void measure_costs(size_t layer, Copier& copier);

  Device& device_;
  const ExpertStore& store_;
  const Buffers& buffers_;
  HostExperts& cpu_;
  Precision precision_;
  bool shares_ram_;  // the GPU with the CPU
  uint64_t pinnable_;
  ExpertUsage usage_;
  std::vector<Shelf> cached_;
  std::vector<std::unique_ptr<HostCopies>> copies_;
  StagingRing staging_;
  Transfer write_back_;
  size_t next_to_trade_ = 0;
  PageBuffer spare_expert_;
  ExpertWork costs_;
  OffloadReport report_;
};

}  // namespace ridge::gpu
