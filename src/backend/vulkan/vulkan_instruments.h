#pragma once

#include "backend/vulkan/probes/probes.h"
#include "graph/instruments.h"

namespace ridge::vulkan {

class VulkanInstruments final : public Instruments {
 public:
  VulkanInstruments(const Device& device, Pipelines& pipelines) : device_(device), pipelines_(pipelines) {}

  DeviceDetails details() const override;
  uint64_t memory_wanted(const Plan& plan, const LoadOptions& options) const override;
  double offloaded_share(const Plan& plan, const LoadOptions& options) const override;
  std::vector<std::string> compile(std::span<const Rehearsal> rehearsals, const Progress& progress) override;
  std::vector<CompiledKernel> audit(std::span<const Rehearsal> rehearsals, const Progress& progress) override;
  std::vector<std::unique_ptr<Program>> load_rivals(const Plan& plan, std::span<const LoadOptions> options) override;
  DeviceTime clock(const std::function<void()>& work) override { return device_.queue().clock(work); }
  Probe probe(ProbeKind kind) override { return make_probe(device_, pipelines_, kind); }

 private:
  const Features& features() const { return device_.adapter().features; }

  const Device& device_;
  Pipelines& pipelines_;
};

}  // namespace ridge::vulkan
