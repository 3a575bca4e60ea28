#include "backend/vulkan/probes/layout_probe.h"

#include "backend/gpu/params/probes.h"
#include "backend/gpu/runtime/commands.h"

namespace ridge::vulkan {
namespace {

gpu::ProbedMatrices run_probe(gpu::Device& device, std::string_view shader) {
  const gpu::Buffers buffers{device.allocate(sizeof(gpu::ProbedMatrices), gpu::Placement::Host)};
  gpu::ProbedMatrices& probed = buffers[0]->mapped<gpu::ProbedMatrices>()[0];
  probed = {};
  gpu::Executor executor(device, {});
  const gpu::params::LayoutProbe kernel{.buffers = {.found = 0}};
  const gpu::Launch launch{.shader = shader, .threads = gpu::MatrixLayout::kLanes};
  const gpu::Commands commands(executor, {gpu::dispatch_of(launch, kernel)}, buffers);
  executor.run(commands.recording(), gpu::Work::Kernels);
  return probed;
}

bool is_probed(gpu::MatrixShape shape) {
  return shape.size == gpu::MatrixLayout::kSize && shape.depth == gpu::MatrixLayout::kSize;
}

// The int8 layout serves the swizzled tiles alone, whose registers Mesa 25.0 spills and 26.2 does not.
bool spills_swizzled_tiles(const Device& device) {
  VkPhysicalDeviceProperties2 all{};
  all.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2;
  device.api().vkGetPhysicalDeviceProperties2(device.adapter().handle, &all);
  return device.adapter().driver == VK_DRIVER_ID_MESA_RADV && VK_API_VERSION_MAJOR(all.properties.driverVersion) < 26;
}

}  // namespace

gpu::MatrixLayouts probe_matrix_layouts(Device& device) {
  const gpu::Features& features = device.adapter().features;
  gpu::MatrixLayouts layouts;
  // A driver that only compiles has no memory.
  if (features.subgroup != gpu::MatrixLayout::kLanes || device.heaps().heaps.empty()) return layouts;
  if (is_probed(features.f16_matrix)) layouts.f16 = gpu::recognise_layout(run_probe(device, "probe_layout"));
  if (is_probed(features.int8_matrix) && !spills_swizzled_tiles(device))
    layouts.int8_by_line = gpu::has_a_line_in_each_lane(run_probe(device, "probe_byte_layout"));
  return layouts;
}

}  // namespace ridge::vulkan
