#include "backend/gpu/gpu_backend.h"

#include <utility>

#include "backend/gpu/instruments.h"
#include "backend/gpu/kernels/kernel.h"
#include "backend/gpu/resident_program.h"
#include "backend/gpu/sizing.h"

namespace ridge::gpu {
namespace {

class GpuBackend final : public Backend {
 public:
  GpuBackend(std::unique_ptr<Device> device, const BackendOptions& options)
      : device_(std::move(device)), executor_(*device_, options), instruments_(executor_) {}

  DeviceInfo device() const override {
    DeviceInfo info = device_->info();
    device_->heaps().describe(info);
    return info;
  }

  std::vector<VariantInfo> variants(const Op& op) const override {
    return std::visit([&](const auto& specific) { return list_variants(specific, device_->features()); }, op);
  }

  MemoryNeed memory_need(const Plan& plan, const LoadOptions& options) const override {
    return size_plan(device_->features(), plan, options);
  }

  std::unique_ptr<Program> load(const Plan& plan, const LoadOptions& options) override {
    std::unique_ptr<Program> program = load_resident(executor_, plan, options);
    executor_.pacer().forget_longest();
    return program;
  }

  // A program frees nothing unless its card is crowded, so what it holds is its peak.
  DeviceUsage usage() const override { return {device_->heaps().used(), executor_.pacer().longest_submission()}; }

  Instruments* instruments() override { return &instruments_; }

 private:
  std::unique_ptr<Device> device_;
  Executor executor_;
  GpuInstruments instruments_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(std::unique_ptr<Device> device, const BackendOptions& options) {
  return std::make_unique<GpuBackend>(std::move(device), options);
}

}  // namespace ridge::gpu
