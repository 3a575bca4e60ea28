#include "backend/gpu/probes.h"

#include <algorithm>
#include <bit>

#include "backend/gpu/params/probes.h"
#include "backend/gpu/runtime/commands.h"
#include "backend/gpu/runtime/transfer.h"

namespace ridge::gpu {
namespace {

using params::kChains;

constexpr uint32_t kThreads = 256;
constexpr uint32_t kGroupBytes = kThreads * params::kLoads * 16;

constexpr uint32_t kScalarRepeats = 16;
constexpr uint32_t kChainedDispatches = 256;

// Small numbers as f16, f32 and int8. Zeros would draw less power, and so allow a higher clock.
constexpr uint32_t kContent = 0x2A5BB1C7;

struct Job {
  Dispatches dispatches;
  double work = 0;
  uint64_t bytes = kGroupBytes;
};

constexpr params::ProbeBuffers kBuffers{.source = 0, .sink = 1};

Dispatch read_words(uint32_t words, uint32_t groups) {
  return dispatch_of<params::StreamProbe>({.shader = "probe_stream", .threads = kThreads, .groups = {groups, 1, 1}},
                                          {.buffers = kBuffers, .arguments = {.words = words}});
}

Job streaming(const Device& device, bool software) {
  const uint64_t room = std::min(
      {software ? uint64_t{16} << 20 : uint64_t{2} << 30, device.features().buffer_bytes, device.heaps().unused() / 2});
  const uint64_t bytes = std::max<uint64_t>(std::bit_floor(room), kGroupBytes);
  return {{read_words(bytes / 16, bytes / kGroupBytes)}, static_cast<double>(bytes), bytes};
}

Job arithmetic(const Features& features, bool int8, bool software) {
  const MatrixShape shape = int8 ? features.int8_matrix : features.f16_matrix;
  const uint32_t groups = software ? 8 : 4096;
  const uint32_t steps = software ? 16 : shape ? 512 : 256;
  const double chain_steps = static_cast<double>(groups) * steps * kChains;
  const auto run = [&](std::string_view shader, params::ArithmeticProbe::Constants constants) {
    return dispatch_of<params::ArithmeticProbe>(
        {.shader = shader, .threads = kThreads, .groups = {groups, 1, 1}},
        {.constants = constants, .buffers = kBuffers, .arguments = {.steps = steps}});
  };
  if (shape) {
    const uint32_t subgroups = kThreads / features.subgroup;
    return {{run(int8 ? "probe_int8_matrix" : "probe_f16_matrix", {.size = shape.size, .depth = shape.depth})},
            chain_steps * subgroups * 2 * shape.size * shape.size * shape.depth};
  }
  return {{run(int8 ? "probe_int8" : "probe_f32", {.size = 1, .depth = kScalarRepeats})},
          chain_steps * kThreads * kScalarRepeats * (int8 ? 8 : 2)};
}

Job job_for(const Device& device, ProbeKind kind) {
  const bool software = device.info().kind == DeviceKind::SoftwareGpu;
  if (kind == ProbeKind::Bytes) return streaming(device, software);
  if (kind == ProbeKind::FloatOperations || kind == ProbeKind::Int8Operations) {
    return arithmetic(device.features(), kind == ProbeKind::Int8Operations, software);
  }
  return {Dispatches(kChainedDispatches, read_words(0, 1)), kChainedDispatches};
}

}  // namespace

Probe make_probe(Executor& executor, ProbeKind kind) {
  Device& device = executor.device();
  const Job job = job_for(device, kind);
  const Buffers buffers{device.allocate(job.bytes, Placement::Device), device.allocate(16, Placement::Device)};
  Transfer filling(executor);
  filling.begin().fill(*buffers[0], kContent);
  filling.run();
  const auto commands =
      std::make_shared<Commands>(executor, job.dispatches, buffers, kind == ProbeKind::TimedDispatches);
  return {job.work, [&executor, buffers, commands] {
            return executor.clock([&] { executor.run(commands->recording(), Work::Kernels); }).kernels;
          }};
}

}  // namespace ridge::gpu
