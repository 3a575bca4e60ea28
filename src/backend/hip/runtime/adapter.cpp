#include "backend/hip/runtime/adapter.h"

#include <algorithm>
#include <cctype>
#include <deque>

#include "backend/gpu/runtime/card_address.h"
#include "backend/hip/runtime/api.h"
#include "backend/hip/runtime/modules.h"
#include "backend/hip/runtime/options.h"
#include "backend/hip/variants/library.h"
#include "base/amdgpu.h"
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

// Early runtimes of version 6 never set the property.
DeviceKind kind_of(std::string_view chip, const DeviceProperties& properties) {
  constexpr std::array<std::string_view, 5> kIntegrated{"gfx1033", "gfx1035", "gfx1036", "gfx1103", "gfx115"};
  const bool is_listed =
      std::ranges::any_of(kIntegrated, [&](std::string_view start) { return chip.starts_with(start); });
  return is_listed || properties.integrated != 0 ? DeviceKind::IntegratedGpu : DeviceKind::DiscreteGpu;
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
  const gpu::Features features = features_of(chip);
  const DeviceDetails details{.backend = "hip",
                              .hardware = format_text("{} [{}]", name, chip),
                              .driver = driver,
                              .pci_address = pci_address_of(ordinal),
                              .luid = properties.luid,
                              .options = list_options()};
  return {.ordinal = ordinal,
          .chip = chip,
          .info = {.name = name,
                   .driver = driver,
                   .kind = kind_of(chip, properties),
                   .pci_address = gpu::card_address(details),
                   .has_matrix_units = static_cast<bool>(features.f16_matrix),
                   .state_layout = format_text("hip {}", gpu::kStateLayout)},
          .details = details,
          .features = features,
          .allocated = &allocated};
}

// Throws unless Ridge can use it.
Adapter usable_adapter(int ordinal, Allocated& allocated) {
  Adapter adapter = read_adapter(ordinal, allocated);
  if (std::ranges::count(chips_with_code(), adapter.chip) == 0)
    throw InputError("this build of Ridge has no HIP code for {}; use {} vulkan", adapter.chip, Setting::Device);
  adapter.heaps().describe(adapter.info);
  return adapter;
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
                   .pci_address = details.pci_address,
                   .heaps = {{.size = size, .local = true, .budget = used + unused, .used = used}},
                   // The host never maps VRAM here, so a small BAR is nothing to report.
                   .types = {{.heap = 0, .mappable = true}}};
  if (info.kind == DeviceKind::DiscreteGpu) {
    // amdgpu lets a GPU pin half of the RAM by default.
    const uint64_t pinnable = total_memory() / 2;
    found.heaps.push_back({.size = pinnable, .budget = pinnable, .used = allocated->on_host});
  } else {
    // The runtime allocates from the carve-out or from GTT, whichever is larger.
    found.reaches_carve_out = size <= Amdgpu(details.pci_address).vram_bytes();
  }
  if (details.luid != 0) found.wddm = find_wddm_gpu(details.luid);
  return found;
}

std::vector<Adapter> find_adapters() {
  const int count = count_devices();
  static std::deque<Allocated> allocated(count);
  std::vector<Adapter> adapters;
  std::optional<Message> refusal;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    try {
      adapters.push_back(usable_adapter(ordinal, allocated.at(ordinal)));
    } catch (const Error& error) {
      refusal = error.message();
    }
  }
  if (adapters.empty()) throw InputError("{}", *refusal);
  return adapters;
}

}  // namespace ridge::hip
