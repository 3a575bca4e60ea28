#include "runtime/devices.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/cpu_experts.h"
#include "backend/hip/hip_backend.h"
#include "backend/vulkan/vulkan_backend.h"
#include "base/cache_file.h"
#include "base/error.h"
#include "base/resources.h"
#include "base/setting.h"

namespace ridge {
namespace {

using Api = DeviceChoice::Api;

std::vector<DeviceInfo> gpus_if_any(Api api, const ListGpus& list) {
  try {
    return list(api);
  } catch (const Error&) {
    if (api != Api::Hip) throw;
    return {};
  }
}

DeviceChoice choice_at(Api api, uint32_t index, const std::vector<DeviceInfo>& gpus) {
  return {api, index, gpus[index].pci_address};
}

// DeviceKind lists the fastest kind first.
uint32_t best_of(const std::vector<DeviceInfo>& gpus) {
  const auto rank = [&](const DeviceInfo& gpu) {
    return std::tuple(has_better_driver(gpu, gpus), gpu.kind, UINT64_MAX - gpu.free_memory);
  };
  return std::ranges::min_element(gpus, {}, rank) - gpus.begin();
}

std::string numbered(const std::vector<ListedGpu>& gpus) {
  std::string text;
  for (const ListedGpu& gpu : gpus) text += format_text("{}{} ({})", text.empty() ? "" : ", ", gpu.labels(), gpu.name);
  return text;
}

std::optional<DeviceChoice> find_card(const DeviceChoice& card, Api api, const std::vector<DeviceInfo>& gpus) {
  for (uint32_t index = 0; index < gpus.size(); ++index) {
    DeviceChoice each = choice_at(api, index, gpus);
    if (each.is_same_card(card) && !has_better_driver(gpus[index], gpus)) return each;
  }
  return {};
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

std::vector<DeviceInfo> list_gpus(Api api) { return api == Api::Hip ? list_hip_devices() : list_vulkan_devices(); }

bool has_better_driver(const DeviceInfo& device, const std::vector<DeviceInfo>& devices) {
  return device.lesser_driver && std::ranges::any_of(devices, [&](const DeviceInfo& other) {
           return !other.lesser_driver && other.pci_address == device.pci_address;
         });
}

std::optional<DeviceChoice> best_vulkan_gpu(const ListGpus& list) {
  const std::vector<DeviceInfo> gpus = list(Api::Vulkan);
  if (gpus.empty() || gpus[best_of(gpus)].kind == DeviceKind::SoftwareGpu) return {};
  return choice_at(Api::Vulkan, best_of(gpus), gpus);
}

DeviceChoice choose_device(const DeviceChoice& choice, const ListGpus& list) {
  if (choice.api == Api::Cpu) return choice;
  if (choice.api == Api::Auto) {
    if (const std::optional<DeviceChoice> gpu = best_vulkan_gpu(list)) return *gpu;
    const std::vector<DeviceInfo> gpus = gpus_if_any(Api::Hip, list);
    return gpus.empty() ? DeviceChoice{Api::Cpu} : choice_at(Api::Hip, best_of(gpus), gpus);
  }
  const std::vector<DeviceInfo> gpus = list(choice.api);
  if (gpus.empty()) {
    throw InputError("no Vulkan device was found; install a Vulkan 1.3 driver for your GPU, or use {} cpu",
                     Setting::Device);
  }
  const uint32_t index = choice.index.value_or(best_of(gpus));
  if (index < gpus.size()) return choice_at(choice.api, index, gpus);
  throw InputError("there is no {} device {}; choose from {}", choice.api == Api::Hip ? "HIP" : "Vulkan", index,
                   numbered(list_all_gpus(list)));
}

std::optional<DeviceChoice> through_other_api(const DeviceChoice& gpu, const ListGpus& list) {
  const Api other = gpu.api == Api::Hip ? Api::Vulkan : Api::Hip;
  return find_card(gpu, other, gpus_if_any(other, list));
}

std::string ListedGpu::labels() const {
  std::string text;
  for (const DeviceChoice& way : ways) text += (text.empty() ? "" : " or ") + device_label(way);
  return text;
}

std::vector<ListedGpu> list_all_gpus(const ListGpus& list) {
  const std::vector<DeviceInfo> vulkan = list(Api::Vulkan);
  const std::vector<DeviceInfo> hip = gpus_if_any(Api::Hip, list);
  std::vector<ListedGpu> all;
  all.reserve(vulkan.size() + hip.size());
  for (uint32_t i = 0; i < vulkan.size(); ++i) all.push_back({vulkan[i].name, {choice_at(Api::Vulkan, i, vulkan)}});
  for (uint32_t i = 0; i < hip.size(); ++i) {
    const DeviceChoice way = choice_at(Api::Hip, i, hip);
    if (const std::optional<DeviceChoice> known = find_card(way, Api::Vulkan, vulkan)) {
      all[*known->index].ways.push_back(way);
    } else {
      all.push_back({hip[i].name, {way}});
    }
  }
  return all;
}

DeviceInfo describe_device(const DeviceChoice& choice) {
  if (!choice.index) return {.free_memory = available_memory()};
  std::vector<DeviceInfo> gpus = list_gpus(choice.api);
  if (*choice.index >= gpus.size()) throw InputError("{} is no longer there; start again", device_label(choice));
  return std::move(gpus[*choice.index]);
}

ChosenDevice::ChosenDevice(DeviceSetup setup, MessageSink note) : setup_(std::move(setup)), note_(std::move(note)) {
  setup_.choice = choose_device(setup_.choice);
}

std::unique_ptr<Backend> ChosenDevice::open(const DeviceSettings& settings) const {
  if (!setup_.reclaimable_bytes) return open_as_it_is(settings);
  return std::make_unique<VacatedBackend>(open_as_it_is(settings), setup_.reclaimable_bytes(setup_.choice));
}

std::unique_ptr<Backend> ChosenDevice::open_as_it_is(const DeviceSettings& settings) const {
  if (!setup_.choice.index) return make_cpu_backend(setup_.threads);
  gpu::BackendOptions common{.make_host_experts = [threads = setup_.threads] { return make_cpu_experts(threads); },
                             .on_warning = note_,
                             .keep_awake_seconds = static_cast<double>(setup_.keep_awake_seconds)};
  if (setup_.submission_milliseconds) common.submission_seconds = 1e-3 * *setup_.submission_milliseconds;
  if (setup_.choice.api == Api::Hip)
    return make_hip_backend(*setup_.choice.index, {.settings = settings, .largest_buffer = setup_.largest_buffer},
                            common);
  const VulkanOptions options{.settings = settings,
                              .cache_folder = cache_subfolder("pipelines").string(),
                              .largest_buffer = setup_.largest_buffer,
                              .most_shared_bytes = setup_.most_shared_bytes,
                              .group = setup_.group};
  return make_vulkan_backend(*setup_.choice.index, options, common);
}

}  // namespace ridge
