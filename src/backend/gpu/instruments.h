#pragma once

// What a GPU offers the tuner, the doctor and the audit.

#include "backend/gpu/probes.h"
#include "graph/instruments.h"

namespace ridge::gpu {

class GpuInstruments final : public Instruments {
 public:
  explicit GpuInstruments(Executor& executor) : executor_(executor) {}

  DeviceDetails details() const override;
  uint64_t memory_wanted(const Plan& plan, const LoadOptions& options) const override;
  double offloaded_share(const Plan& plan, const LoadOptions& options) const override;
  std::vector<std::string> compile(std::span<const CompileRequest> requests, const Progress& progress) override;
  VariantNames variants_used(const CompileRequest& request) const override;
  std::vector<CompiledKernel> audit(std::span<const CompileRequest> requests, const Progress& progress) override;
  std::vector<std::unique_ptr<Program>> load_candidates(const Plan& plan,
                                                        std::span<const LoadOptions> options) override;
  DeviceTime clock(const std::function<void()>& work) override { return executor_.clock(work); }
  Probe probe(ProbeKind kind) override { return make_probe(executor_, kind); }

 private:
  const Features& features() const { return executor_.device().features(); }
  Pipelines& pipelines() const { return executor_.device().pipelines(); }

  Executor& executor_;
};

}  // namespace ridge::gpu
