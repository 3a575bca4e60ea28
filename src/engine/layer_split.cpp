#include "engine/layer_split.h"

#include <algorithm>
#include <array>
#include <utility>

namespace ridge {
namespace {

uint32_t host_layers(const Plan& plan, uint32_t device_layers) {
  return plan.layers.size() - std::min<size_t>(device_layers, plan.layers.size());
}

class JoinedBackend final : public Backend {
 public:
  JoinedBackend(Backend& host, Backend& device, uint32_t device_layers)
      : host_(host), device_(device), device_layers_(device_layers) {}

  DeviceInfo device() const override { return device_.device(); }
  std::vector<VariantInfo> variants(const Op& op) const override { return device_.variants(op); }
  DeviceUsage usage() const override { return device_.usage(); }

  // Of the device's memory.
  MemoryNeed memory_need(const Plan& plan, const LoadOptions& options) const override {
    const Stage stage = LayerSplit(plan, device_layers_).device;
    return device_.memory_need(stage.plan, stage.options(options));
  }

  std::unique_ptr<Program> load(const Plan& plan, const LoadOptions& options) override {
    const uint32_t cut = host_layers(plan, device_layers_);
    if (cut == 0) return device_.load(plan, options);
    return load_stages(plan, std::array{cut}, std::array{&host_, &device_}, options);
  }

 private:
  Backend& host_;
  Backend& device_;
  uint32_t device_layers_;
};

}  // namespace

LayerSplit::LayerSplit(const Plan& plan, uint32_t device_layers) {
  std::vector<Stage> stages = cut_into_stages(plan, std::array{host_layers(plan, device_layers)});
  host = std::move(stages.front());
  device = std::move(stages.back());
}

std::unique_ptr<Backend> join_backends(Backend& host, Backend& device, uint32_t device_layers) {
  return std::make_unique<JoinedBackend>(host, device, device_layers);
}

}  // namespace ridge
