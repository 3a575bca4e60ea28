#include "backend/vulkan/vulkan_backend.h"

#include "backend/vulkan/kernels/kernel.h"
#include "backend/vulkan/shared_load.h"
#include "backend/vulkan/sizing.h"
#include "backend/vulkan/vulkan_instruments.h"
#include "base/error.h"

namespace ridge {
namespace vulkan {
namespace {

Adapter adapter_at(const Instance& instance, uint32_t index) {
  std::vector<Adapter> adapters = find_adapters(instance);
  if (index >= adapters.size()) {
    throw InputError("there is no Vulkan 1.3 device {}; install the GPU's driver or use --device cpu", index);
  }
  return std::move(adapters[index]);
}

class VulkanBackend final : public Backend {
 public:
  VulkanBackend(uint32_t index, const VulkanOptions& options)
      : instance_(options.on_validation),
        device_(instance_, adapter_at(instance_, index), options),
        pipelines_(device_, options.cache_folder),
        instruments_(device_, pipelines_) {}

  DeviceInfo device() const override {
    DeviceInfo info = device_.adapter().info;
    info.free_memory = free_memory(device_.api(), device_.adapter());
    return info;
  }

  std::vector<VariantInfo> variants(const Op& op) const override {
    return std::visit([&](const auto& specific) { return list_variants(specific, device_.adapter().features); }, op);
  }

  MemoryNeed memory_need(const Plan& plan, const LoadOptions& options) const override {
    return size_plan(device_.adapter().features, plan, options);
  }

  std::unique_ptr<Program> load(const Plan& plan, const LoadOptions& options) override {
    std::unique_ptr<Program> program = std::move(load_programs(device_, pipelines_, plan, {&options, 1}).front());
    device_.pacer().forget_longest();
    return program;
  }

  // A program frees nothing while it lives, so what it holds is its peak.
  DeviceUsage usage() const override {
    return {read_heaps(device_.api(), device_.adapter()).used(), device_.pacer().longest_submission()};
  }

  Instruments* instruments() override { return &instruments_; }

 private:
  Instance instance_;
  Device device_;
  Pipelines pipelines_;
  VulkanInstruments instruments_;
};

}  // namespace
}  // namespace vulkan

std::vector<DeviceInfo> list_vulkan_devices() {
  std::vector<DeviceInfo> devices;
  for (vulkan::Adapter& adapter : find_adapters(vulkan::Instance())) devices.push_back(std::move(adapter.info));
  return devices;
}

std::unique_ptr<Backend> make_vulkan_backend(uint32_t index, const VulkanOptions& options) {
  return std::make_unique<vulkan::VulkanBackend>(index, options);
}

}  // namespace ridge
