#include "backend/hip/runtime/adapter.h"

#include <algorithm>
#include <cctype>
#include <deque>

#include "backend/hip/runtime/api.h"
#include "backend/hip/runtime/modules.h"
#include "backend/hip/runtime/options.h"
#include "backend/hip/variants/library.h"
#include "base/error.h"
#include "base/resources.h"
#include "base/setting.h"

namespace ridge::hip {
namespace {

constexpr uint32_t kMostThreads = 1024;

// The chip decides what the compiler built, so there is nothing to ask the runtime.
gpu::Features features_of(std::string_view chip) {
  const bool has_matrices = !chip.starts_with("gfx10");
  return {.subgroup = kWaveLanes,
          .shared_bytes = 64 << 10,
          .workgroup_threads = kMostThreads,
          .buffer_bytes = UINT32_MAX - 15,  // kernels address with 32 bits
          .f16_matrix = has_matrices ? gpu::MatrixShape{16, 16} : gpu::MatrixShape{},
          .int8_matrix = has_matrices ? gpu::MatrixShape{16, 32} : gpu::MatrixShape{},
          .workgroups = {UINT32_MAX / kMostThreads, 65535, 65535},
          .f16_dot2 = chip.starts_with("gfx"),
          .kernels = &kModuleLibrary};
}

std::string pci_address_of(int ordinal) {
  std::array<char, 32> text{};
  if (api().hipDeviceGetPCIBusId(text.data(), text.size() - 1, ordinal) != Status::Success) return {};
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text.data();
}

Adapter read_adapter(int ordinal, Allocated& allocated) {
  DeviceProperties properties{};
  check(api().hipGetDevicePropertiesR0600(&properties, ordinal), "ask about a GPU");
  const std::string_view architecture = properties.architecture.data();
  const std::string chip(architecture.substr(0, architecture.find(':')));
  const std::string name = properties.name[0] != '\0' ? properties.name.data() : chip;
  const std::string driver = format_text("HIP {}", api().version);
  const std::string address = pci_address_of(ordinal);
  const gpu::Features features = features_of(chip);
  return {.ordinal = ordinal,
          .chip = chip,
          .info = {.name = name,
                   .driver = driver,
                   .kind = properties.integrated != 0 ? DeviceKind::IntegratedGpu : DeviceKind::DiscreteGpu,
                   .pci_address = address,
                   .has_matrix_units = static_cast<bool>(features.f16_matrix),
                   .state_layout = format_text("hip {}", gpu::kStateLayout)},
          .details = {.backend = "hip",
                      .hardware = format_text("{} [{}]", name, chip),
                      .driver = driver,
                      .pci_address = address,
                      .luid = properties.luid,
                      .options = list_options()},
          .features = features,
          .allocated = &allocated};
}

int count_devices() {
  int count = 0;
  Status status = api().hipInit(0);
  if (status == Status::Success) status = api().hipGetDeviceCount(&count);
  if (count > 0) return count;
  throw InputError("the HIP runtime finds no GPU ({}); check the driver and your right to use it, or use {} vulkan",
                   api().hipGetErrorString(status == Status::Success ? Status::NoDevice : status), Setting::Device);
}

}  // namespace

void Adapter::make_current() const { check(api().hipSetDevice(ordinal), "choose a GPU"); }

gpu::Heaps Adapter::heaps() const {
  make_current();
  size_t unused = 0;
  size_t size = 0;
  check(api().hipMemGetInfo(&unused, &size), "ask about the GPU's memory");
  const uint64_t used = allocated->on_device;
  gpu::Heaps found{.kind = info.kind,
                   .pci_address = info.pci_address,
                   .heaps = {{.size = size, .local = true, .budget = used + unused, .used = used}},
                   // The host never maps VRAM here, so a small BAR is nothing to report.
                   .types = {{.heap = 0, .mappable = true}}};
  if (info.kind == DeviceKind::DiscreteGpu) {
    // amdgpu lets a GPU pin half of the RAM by default.
    const uint64_t pinnable = total_memory() / 2;
    found.heaps.push_back({.size = pinnable, .budget = pinnable, .used = allocated->on_host});
  }
  if (details.luid != 0) found.wddm = find_wddm_gpu(details.luid);
  return found;
}

std::vector<Adapter> find_adapters() {
  const int count = count_devices();
  static std::deque<Allocated> allocated(count);
  const std::vector<std::string_view> chips = chips_with_code();
  std::vector<Adapter> adapters;
  std::string unknown_chip;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    Adapter adapter = read_adapter(ordinal, allocated.at(ordinal));
    if (std::ranges::find(chips, adapter.chip) == chips.end()) {
      unknown_chip = adapter.chip;
      continue;
    }
    adapter.heaps().describe(adapter.info);
    adapters.push_back(std::move(adapter));
  }
  if (adapters.empty())
    throw InputError("this build of Ridge has no HIP code for {}; use {} vulkan", unknown_chip, Setting::Device);
  return adapters;
}

}  // namespace ridge::hip
