#pragma once

// A back end that runs a plan in stages on others, so that a test can take it for one.

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "graph/staged_program.h"

namespace ridge::test {

// There is a cut between each two back ends.
inline std::unique_ptr<Program> load_cut(const Plan& plan, std::vector<uint32_t> cuts,
                                         const std::vector<Backend*>& backends, const LoadOptions& options) {
  cuts.insert(cuts.begin(), 0);
  cuts.push_back(kEndOfPlan);
  std::vector<StageLoad> stages;
  stages.reserve(backends.size());
  for (size_t i = 0; i < backends.size(); ++i)
    stages.push_back({stage_between(plan, cuts[i], cuts[i + 1]), backends[i], options});
  return load_stages(plan, std::move(stages));
}

// The device has the last layers, and is the one that is described and sized.
class JoinedBackend final : public Backend {
 public:
  JoinedBackend(Backend& host, Backend& device, uint32_t device_layers)
      : host_(host), device_(device), device_layers_(device_layers) {}

  DeviceInfo device() const override { return device_.device(); }
  std::vector<VariantInfo> variants(const Op& op) const override { return device_.variants(op); }

  MemoryNeed memory_need(const Plan& plan, const LoadOptions& options) const override {
    const Stage stage = stage_between(plan, cut(plan), kEndOfPlan);
    return device_.memory_need(stage.plan, stage.options(options));
  }

  std::unique_ptr<Program> load(const Plan& plan, const LoadOptions& options) override {
    return load_cut(plan, {cut(plan)}, {&host_, &device_}, options);
  }

 private:
  uint32_t cut(const Plan& plan) const {
    return plan.layers.size() - std::min<size_t>(device_layers_, plan.layers.size());
  }

  Backend& host_;
  Backend& device_;
  uint32_t device_layers_;
};

inline std::unique_ptr<Backend> join_backends(Backend& host, Backend& device, uint32_t device_layers) {
  return std::make_unique<JoinedBackend>(host, device, device_layers);
}

}  // namespace ridge::test
