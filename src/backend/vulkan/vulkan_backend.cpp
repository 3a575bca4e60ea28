#include "backend/vulkan/vulkan_backend.h"

#include "backend/gpu/kernels/kernel.h"
#include "backend/gpu/sizing.h"
#include "backend/vulkan/probes/layout_probe.h"
#include "backend/vulkan/resident_program.h"
#include "backend/vulkan/vulkan_instruments.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/setting.h"

namespace ridge {
namespace vulkan {
namespace {

Adapter adapter_at(const Instance& instance, uint32_t index) {
  std::vector<Adapter> adapters = find_adapters(instance);
  if (index >= adapters.size()) {
    throw InputError("there is no Vulkan 1.3 device {}; install the GPU's driver or use {} cpu", index,
                     Setting::Device);
  }
  return std::move(adapters[index]);
}

// RADV lets every buffer settle in RAM for good, unless a flag that it reads when an instance is made says otherwise.
// An integrated GPU needs that freedom. Live instances must agree, so the flag stays. Returns whether it is new.
bool forbid_spilling(const Adapter& adapter) {
  constexpr const char* kVariable = "RADV_PERFTEST";
  constexpr const char* kFlag = "nogttspill";
  if (adapter.driver != VK_DRIVER_ID_MESA_RADV || adapter.info.kind != DeviceKind::DiscreteGpu) return false;
  const std::optional<std::string> flags = environment_variable(kVariable);
  if (flags && flags->find(kFlag) != std::string::npos) return false;
  set_environment_variable(kVariable, flags ? *flags + "," + kFlag : kFlag);
  return true;
}

Adapter open_adapter(std::optional<Instance>& instance, uint32_t index, const VulkanOptions& options) {
  Adapter adapter = adapter_at(instance.emplace(options.on_validation), index);
  return forbid_spilling(adapter) ? adapter_at(instance.emplace(options.on_validation), index) : adapter;
}

class VulkanBackend final : public Backend {
 public:
  VulkanBackend(uint32_t index, const VulkanOptions& options)
      : settings_(options),
        adapter_(open_adapter(instance_, index, options)),
        device_(*instance_, adapter_, options),
        pipelines_(device_, options.cache_folder),
        instruments_(device_, pipelines_) {
    MatrixLayouts layouts = probe_matrix_layouts(device_, pipelines_);
    if (options.edit_layouts) options.edit_layouts(layouts);
    device_.set_layouts(layouts);
  }

  DeviceInfo device() const override {
    DeviceInfo info = device_.adapter().info;
    read_heaps(device_.api(), device_.adapter()).describe(info);
    return info;
  }

  std::vector<VariantInfo> variants(const Op& op) const override {
    return std::visit([&](const auto& specific) { return list_variants(specific, device_.adapter().features); }, op);
  }

  MemoryNeed memory_need(const Plan& plan, const LoadOptions& options) const override {
    return size_plan(device_.adapter().features, plan, options);
  }

  std::unique_ptr<Program> load(const Plan& plan, const LoadOptions& options) override {
    std::unique_ptr<Program> program = load_resident(device_, pipelines_, plan, options, settings_);
    device_.pacer().forget_longest();
    return program;
  }

  // A program frees nothing unless its card is crowded, so what it holds is its peak.
  DeviceUsage usage() const override {
    return {read_heaps(device_.api(), device_.adapter()).used(), device_.pacer().longest_submission()};
  }

  Instruments* instruments() override { return &instruments_; }

 private:
  VulkanOptions settings_;
  std::optional<Instance> instance_;
  Adapter adapter_;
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
