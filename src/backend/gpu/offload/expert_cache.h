#pragma once

// Knows where each offloaded expert is, moves them to the GPU, and computes them on the CPU.

#include <array>
#include <vector>

#include "backend/gpu/offload/expert_usage.h"
#include "backend/gpu/offload/host_copies.h"

namespace ridge::gpu {

// Layers are counted as in the store; whole ones have nothing here.
class ExpertCache {
 public:
  ExpertCache(Executor& executor, const ExpertStore& store, const Buffers& buffers, const LoadOptions& options);

  ExpertUsage& usage() { return usage_; }
  LayerState state(size_t layer) const;
  const ExpertCosts& costs() const { return costs_; }

  // Without the counts of routes.
  const OffloadReport& report() const { return report_; }

  // Starts the copies once `after` is reached. Uploads without a slot fill the layer's stream in their order.
  Ticket upload(size_t layer, std::span<const MissPlan::Upload> uploads, Copier& copier, Ticket after);

  // Adds to `sums`. The jobs need not say where their weights are.
  void compute(size_t layer, std::vector<ExpertJob> jobs, const Demand& demand, const float* inputs, float* sums);

 private:
  // Experts that are not pinned are packed into one of these on their way.
  struct Staging {
    std::unique_ptr<Buffer> buffer;
    Ticket read;
  };

  HostBudget plan_host_memory(const OffloadOptions& options, double pinnable, double staging) const;
  void fill(size_t layer, const HostBudget& budget, Copier& copier);
  void measure_costs(size_t layer, Copier& copier);

  Executor& executor_;
  const ExpertStore& store_;
  const Buffers& buffers_;
  HostExperts& cpu_;
  Precision precision_;
  bool shares_ram_;  // the GPU with the CPU
  ExpertUsage usage_;
  std::vector<Shelf> cached_;
  std::vector<std::unique_ptr<HostCopies>> copies_;
  std::array<Staging, 2> staging_;
  size_t next_staging_ = 0;
  PageBuffer spare_expert_;
  ExpertCosts costs_;
  OffloadReport report_;
};

}  // namespace ridge::gpu
