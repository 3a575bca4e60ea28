#include "cli/devices.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/cpu_experts.h"
#include "backend/vulkan/vulkan_backend.h"
#include "base/cache_file.h"
#include "base/error.h"
#include "cli/console.h"
#include "cli/setting_flags.h"

namespace ridge {
namespace {

std::function<void(std::string_view)> device_log = note;

bool has_better_driver(const DeviceInfo& device, const std::vector<DeviceInfo>& devices) {
  return device.lesser_driver && std::ranges::any_of(devices, [&](const DeviceInfo& other) {
           return !other.lesser_driver && other.pci_address == device.pci_address;
         });
}

std::string numbered(const std::vector<DeviceInfo>& devices) {
  std::string text;
  for (size_t i = 0; i < devices.size(); ++i)
    text += format_text("{}vulkan:{} ({})", i == 0 ? "" : ", ", i, devices[i].name);
  return text;
}

}  // namespace

DeviceLog::DeviceLog(std::function<void(std::string_view)> log) { device_log = std::move(log); }

DeviceLog::~DeviceLog() { device_log = note; }

const std::vector<DeviceInfo>& vulkan_devices() {
  static const std::vector<DeviceInfo> devices = list_vulkan_devices();
  return devices;
}

std::optional<uint32_t> choose_device(const DeviceChoice& choice, const std::vector<DeviceInfo>& devices) {
  // DeviceKind lists the fastest kind first.
  const auto best = std::ranges::min_element(devices, {}, [&](const DeviceInfo& device) {
    return std::tuple(has_better_driver(device, devices), device.kind, UINT64_MAX - device.free_memory);
  });
  if (choice.api == DeviceChoice::Api::Auto && (devices.empty() || best->kind == DeviceKind::SoftwareGpu)) return {};
  if (devices.empty()) {
    throw InputError("no Vulkan device was found; install a Vulkan 1.3 driver for your GPU, or use --device cpu");
  }
  const uint32_t index = choice.index.value_or(best - devices.begin());
  if (index >= devices.size()) {
    throw InputError("there is no Vulkan device {}; choose from {}", index, numbered(devices));
  }
  return index;
}

std::unique_ptr<Backend> open_backend(const DeviceChoice& choice, unsigned threads, std::optional<QueueMode> queue,
                                      CopyMode copies, uint32_t keep_awake_seconds) {
  if (choice.api == DeviceChoice::Api::Cpu) return make_cpu_backend(threads);
  const std::optional<uint32_t> index = choose_device(choice, vulkan_devices());
  if (!index) return make_cpu_backend(threads);
  const VulkanOptions options{
      .queue = queue.value_or(QueueMode::Compute), .copies = copies, .cache_folder = cache_subfolder("pipelines")};
  gpu::BackendOptions common{.make_host_experts = [threads] { return make_cpu_experts(threads); },
                             .on_warning = [](const Message& message) { device_log(message.text(flag_name)); },
                             .keep_awake_seconds = static_cast<double>(keep_awake_seconds)};
  if (choice.submission_milliseconds) common.submission_seconds = 1e-3 * *choice.submission_milliseconds;
  return make_vulkan_backend(*index, options, common);
}

}  // namespace ridge
