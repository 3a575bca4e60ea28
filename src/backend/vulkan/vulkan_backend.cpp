#include "backend/vulkan/vulkan_backend.h"

#include <set>
#include <span>

#include "backend/vulkan/probes/layout_probe.h"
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
bool forbid_spilling(const Instance& instance, std::span<const uint32_t> indices) {
  constexpr const char* kVariable = "RADV_PERFTEST";
  constexpr const char* kFlag = "nogttspill";
  std::set<DeviceKind> kinds;
  for (const uint32_t index : indices) {
    const Adapter adapter = adapter_at(instance, index);
    if (adapter.driver == VK_DRIVER_ID_MESA_RADV) kinds.insert(adapter.info.kind);
  }
  if (kinds != std::set{DeviceKind::DiscreteGpu}) return false;
  const std::optional<std::string> flags = environment_variable(kVariable);
  if (flags && flags->find(kFlag) != std::string::npos) return false;
  set_environment_variable(kVariable, flags ? *flags + "," + kFlag : kFlag);
  return true;
}

std::unique_ptr<Device> open_device(uint32_t index, const VulkanOptions& options) {
  auto instance = std::make_unique<Instance>(options.on_validation);
  if (forbid_spilling(*instance, options.group.empty() ? std::vector{index} : options.group)) {
    instance.reset();
    return open_device(index, options);
  }
  Adapter adapter = adapter_at(*instance, index);
  auto device = std::make_unique<Device>(std::move(instance), std::move(adapter), options);
  gpu::MatrixLayouts layouts = probe_matrix_layouts(*device);
  if (options.edit_layouts) options.edit_layouts(layouts);
  device->set_layouts(layouts);
  return device;
}

}  // namespace
}  // namespace vulkan

std::vector<DeviceInfo> list_vulkan_devices() {
  std::vector<DeviceInfo> devices;
  for (vulkan::Adapter& adapter : find_adapters(vulkan::Instance())) devices.push_back(std::move(adapter.info));
  return devices;
}

std::unique_ptr<Backend> make_vulkan_backend(uint32_t index, const VulkanOptions& options,
                                             const gpu::BackendOptions& common) {
  return gpu::make_backend(vulkan::open_device(index, options), common);
}

}  // namespace ridge
