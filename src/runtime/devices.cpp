#include "runtime/devices.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/cpu_experts.h"
#include "backend/vulkan/vulkan_backend.h"
#include "base/cache_file.h"
#include "base/error.h"
#include "base/resources.h"
#include "base/setting.h"

namespace ridge {
namespace {

std::string numbered(const std::vector<DeviceInfo>& devices) {
  std::string text;
  for (size_t i = 0; i < devices.size(); ++i)
    text += format_text("{}vulkan:{} ({})", i == 0 ? "" : ", ", i, devices[i].name);
  return text;
}

// A device as it will be once other models have left it.
class VacatedBackend final : public Backend {
 public:
  VacatedBackend(std::unique_ptr<Backend> backend, uint64_t bytes) : backend_(std::move(backend)), bytes_(bytes) {}

  DeviceInfo device() const override {
    DeviceInfo info = backend_->device();
    info.free_memory += bytes_;
    return info;
  }
  std::vector<VariantInfo> variants(const Op& op) const override { return backend_->variants(op); }
  MemoryNeed memory_need(const Plan& plan, const LoadOptions& options) const override {
    return backend_->memory_need(plan, options);
  }
  std::unique_ptr<Program> load(const Plan& plan, const LoadOptions& options) override {
    return backend_->load(plan, options);
  }
  Instruments* instruments() override { return backend_->instruments(); }

 private:
  std::unique_ptr<Backend> backend_;
  uint64_t bytes_;
};

}  // namespace

std::vector<DeviceInfo> list_gpus() { return list_vulkan_devices(); }

bool has_better_driver(const DeviceInfo& device, const std::vector<DeviceInfo>& devices) {
  return device.lesser_driver && std::ranges::any_of(devices, [&](const DeviceInfo& other) {
           return !other.lesser_driver && other.pci_address == device.pci_address;
         });
}

std::optional<uint32_t> choose_gpu(const DeviceChoice& choice, const std::vector<DeviceInfo>& gpus) {
  // DeviceKind lists the fastest kind first.
  const auto best = std::ranges::min_element(gpus, {}, [&](const DeviceInfo& gpu) {
    return std::tuple(has_better_driver(gpu, gpus), gpu.kind, UINT64_MAX - gpu.free_memory);
  });
  if (choice.api == DeviceChoice::Api::Auto && (gpus.empty() || best->kind == DeviceKind::SoftwareGpu)) return {};
  if (gpus.empty()) {
    throw InputError("no Vulkan device was found; install a Vulkan 1.3 driver for your GPU, or use {} cpu",
                     Setting::Device);
  }
  const uint32_t index = choice.index.value_or(best - gpus.begin());
  if (index >= gpus.size()) throw InputError("there is no Vulkan device {}; choose from {}", index, numbered(gpus));
  return index;
}

DeviceInfo describe_device(const DeviceChoice& choice) {
  if (!choice.index) return {.free_memory = available_memory()};
  const std::vector<DeviceInfo> gpus = list_gpus();
  return gpus[*choose_gpu(choice, gpus)];
}

ChosenDevice::ChosenDevice(DeviceSetup setup, MessageSink note) : setup_(std::move(setup)), note_(std::move(note)) {
  if (setup_.choice.api == DeviceChoice::Api::Cpu) return;
  const std::optional<uint32_t> index = choose_gpu(setup_.choice, list_gpus());
  setup_.choice = {index ? DeviceChoice::Api::Vulkan : DeviceChoice::Api::Cpu, index};
}

std::unique_ptr<Backend> ChosenDevice::open(const DeviceSettings& settings) const {
  if (!setup_.reclaimable_bytes) return open_as_it_is(settings);
  return std::make_unique<VacatedBackend>(open_as_it_is(settings), setup_.reclaimable_bytes(setup_.choice));
}

std::unique_ptr<Backend> ChosenDevice::open_as_it_is(const DeviceSettings& settings) const {
  if (!setup_.choice.index) return make_cpu_backend(setup_.threads);
  const VulkanOptions options{.settings = settings,
                              .cache_folder = cache_subfolder("pipelines").string(),
                              .largest_buffer = setup_.largest_buffer,
                              .most_shared_bytes = setup_.most_shared_bytes,
                              .group = setup_.group};
  gpu::BackendOptions common{.make_host_experts = [threads = setup_.threads] { return make_cpu_experts(threads); },
                             .on_warning = note_,
                             .keep_awake_seconds = static_cast<double>(setup_.keep_awake_seconds)};
  if (setup_.submission_milliseconds) common.submission_seconds = 1e-3 * *setup_.submission_milliseconds;
  return make_vulkan_backend(*setup_.choice.index, options, common);
}

}  // namespace ridge
