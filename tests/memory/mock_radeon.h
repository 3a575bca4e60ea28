#pragma once

// Radeons as their driver describes them, with the real kernels' buffers and dispatches but no device.

#include <array>
#include <vector>

#include "backend/gpu/runtime/heaps.h"
#include "backend/gpu/sizing.h"
#include "backend/vulkan/variants/library.h"
#include "base/error.h"
#include "engine/memory_plan.h"
#include "engine/misfit.h"
#include "support/scratch_folder.h"

namespace ridge::test {

inline constexpr uint64_t kMiB = uint64_t{1} << 20;
inline constexpr uint64_t kGiB = uint64_t{1} << 30;
inline constexpr const char* kPciAddress = "0000-c5-00.0";  // it names a folder, and Windows forbids colons

constexpr gpu::Features radeon_features(gpu::MatrixShape matrices) {
  return {.subgroup = 32,
          .wide_subgroup = 64,
          .shared_bytes = 65536,
          .workgroup_threads = 1024,
          .buffer_bytes = 4 * kGiB - 4,
          .f16_matrix = matrices,
          .int8_matrix = matrices,
          .kernels = &vulkan::kShaderLibrary};
}

inline constexpr gpu::Features kRdna2 = radeon_features({});
inline constexpr gpu::Features kRdna3 = radeon_features({.size = 16, .depth = 16});

inline gpu::Heaps::Heap heap(uint64_t size, bool local) { return {size, local, size}; }

inline gpu::Heaps card_heaps(uint64_t vram) {
  return {DeviceKind::DiscreteGpu,
          kPciAddress,
          {heap(32 * kGiB, false), heap(vram, true)},
          {{1, false}, {0, true}, {1, true}, {0, true}}};
}

class MockRadeon final : public Backend {
 public:
  explicit MockRadeon(gpu::Heaps memory, gpu::Features features = kRdna3)
      : heaps(std::move(memory)), features_(features) {}

  DeviceInfo device() const override {
    DeviceInfo info{"Radeon", "mock", heaps.kind};
    heaps.describe(info, system.path);
    return info;
  }
  std::vector<VariantInfo> variants(const Op& /*op*/) const override { return {}; }

  MemoryNeed memory_need(const Plan& plan, const LoadOptions& options) const override {
    return gpu::size_plan(features_, plan, options);
  }

  std::unique_ptr<Program> load(const Plan& /*plan*/, const LoadOptions& /*options*/) override {
    throw Error("planning must not allocate");
  }

  void write_driver_file(const std::string& name, uint64_t number) const {
    system.write(format_text("sys/bus/pci/drivers/amdgpu/{}/{}", kPciAddress, name), std::to_string(number) + "\n");
  }

  gpu::Heaps heaps;
  ScratchFolder system;  // its /proc and /sys

 private:
  gpu::Features features_;
};

// Why the workload does not fit, or nothing.
inline std::string refusal(const Backend& card, const Plan& plan, const Workload& workload) {
  try {
    plan_memory(card, plan, workload);
  } catch (const DoesNotFit& error) {
    return error.what();
  }
  return "";
}

// Of a workload that does not fit.
inline Remedies remedies_for(const Backend& card, const Plan& plan, const Workload& workload) {
  try {
    plan_memory(card, plan, workload);
  } catch (const DoesNotFit& error) {
    return error.misfit.remedies;
  }
  return {};
}

inline uint32_t number_after(const std::string& text, const std::string& label) {
  return std::stoul(text.substr(text.rfind(label) + label.size()));
}

inline MemoryReport planned(const Backend& card, const Plan& plan, const Workload& workload) {
  return plan_devices(card, plan, workload).back().memory;
}

// The shapes of Qwen3.5 9B in Q4_K, with `layers` of its layers and no data.
inline Plan shapes_of_9b(uint32_t layers = 32) {
  static constexpr std::array<std::byte, 256> kAddresses{};  // a matrix is known by its address
  const std::byte* address = kAddresses.data();
  const auto matrix = [&](uint32_t rows, uint32_t columns = 4096) {
    return Matrix{WeightType::Q4_K, rows, columns, address++};
  };
  const auto norm = [](uint32_t width = 4096) { return Norm{std::vector<float>(width, 1), 1e-6F}; };
  PlanBuilder builder;
  const Slice stream = builder.embed(matrix(248320));
  for (uint32_t layer = 0; layer < layers; ++layer) {
    builder.begin_layer();
    Slice mixed;
    if (layer % 4 == 3) {
      const auto in = builder.project(stream, norm(), {{matrix(8192)}, {matrix(1024)}, {matrix(1024)}});
      mixed = builder.attend({in[0], in[1], in[2], 16, 4, 256, true, norm(256), norm(256), {std::vector<float>(32)}});
    } else {
      const auto in = builder.project(stream, norm(), {{matrix(8192)}, {matrix(4096)}, {matrix(32)}, {matrix(32)}});
      mixed = builder.delta_net({in[0], in[1], in[2], in[3], 16, 32, 128, 128, HeadOrder::Tiled, 4,
                                 std::vector<float>(size_t{8192} * 4), std::vector<float>(32), std::vector<float>(32),
                                 norm(128)});
    }
    builder.add_projection(stream, mixed, matrix(4096));
    const Slice hidden = builder.gate(stream, norm(), matrix(12288), matrix(12288));
    builder.add_projection(stream, hidden, matrix(4096, 12288));
  }
  builder.pick(builder.project(builder.gather(stream), norm(), {{matrix(248320)}})[0]);
  return std::move(builder).finish();
}

// 18 GiB of experts, beside one attention op with the cache of Qwen3.5 35B-A3B.
inline Plan shapes_of_experts() {
  using enum WeightType;
  PlanBuilder builder;
  const Slice x = builder.embed({Q4_K, 1024, 2048});
  builder.begin_layer();
  builder.attend({builder.input(5120), builder.input(5120), builder.input(5120), 20, 20, 256});
  const std::vector<Expert> experts(257, {{Q4_K, 512, 2048}, {Q4_K, 512, 2048}, {Q6_K, 2048, 512}});
  for (uint32_t layer = 0; layer < 37; ++layer)
    builder.add_mixture({x, Norm{std::vector<float>(2048)}, {F32, 257, 2048}, experts, 8, 1, true, x});
  builder.pick(builder.gather(x));
  return std::move(builder).finish();
}

}  // namespace ridge::test
