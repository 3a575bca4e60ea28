#include "backend/hip/runtime/recording.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "backend/hip/runtime/buffer.h"

namespace ridge::hip {

// The argument is the kernel's struct from params/ with an address in place of each buffer, and then params::Grid.
void Recording::dispatch(const gpu::Dispatch& dispatch, std::span<const uint32_t> arguments,
                         const gpu::Buffers& buffers) {
  const Pipeline pipeline = pipelines_.prepared(dispatch.pipeline);
  gpu::Words call = dispatch.pipeline.constants;
  const size_t first_address = call.size();
  call.resize(pipeline.params_bytes / sizeof(uint32_t) - arguments.size());
  for (const gpu::Binding& binding : dispatch.bindings) {
    const std::byte* address = Buffer::address_of(*buffers[binding.buffer]);
    std::memcpy(&call[first_address + 2 * binding.number], static_cast<const void*>(&address), sizeof(address));
  }
  call.insert(call.end(), arguments.begin(), arguments.end());
  call.push_back(dispatch.pipeline.threads);
  call.insert(call.end(), dispatch.groups.begin(), dispatch.groups.end());

  if (std::ranges::count(dispatch.groups, 0) > 0) return;
  if (!may_overlap_ || !std::holds_alternative<Kernels>(commands_.back())) commands_.emplace_back(Kernels());
  // In older runtimes, a graph that starts with a fork depends on the nodes of the graph before it.
  may_overlap_ = commands_.size() > 1;
  std::get<Kernels>(commands_.back())
      .push_back({pipeline.function, dispatch.pipeline.threads, dispatch.groups, std::move(call)});
}

void Recording::copy(const gpu::Buffer& from, const gpu::Buffer& to, std::span<const gpu::CopyRegion> regions) {
  for (const gpu::CopyRegion& region : regions)
    commands_.emplace_back(
        Copy{Buffer::address_of(from) + region.from, Buffer::address_of(to) + region.to, region.bytes});
}

void Recording::fill(const gpu::Buffer& buffer, uint32_t word) {
  commands_.emplace_back(Fill{Buffer::address_of(buffer), buffer.bytes() / sizeof(word), word});
}

void Recording::reserve_stamps(uint32_t count) {
  adapter_.make_current();
  while (stamps_.size() < count) stamps_.emplace_back(true);
}

void Recording::stamp() { commands_.emplace_back(Stamp{stamped_++}); }

std::vector<double> Recording::stamped_seconds() const {
  std::vector<double> seconds;
  for (size_t i = 1; i < stamped_; ++i) seconds.push_back(stamps_[i].seconds_since(stamps_[i - 1]));
  return seconds;
}

void Recording::restart() {
  commands_.clear();
  may_overlap_ = false;
  stamped_ = 0;
  runs_ = 0;
  graph_.reset();
}

// Making a graph takes longer than launching its kernels, and most of a prompt's shapes never come again.
void Recording::run(const Streams& streams) const {
  if (++runs_ == 2 && suits_a_graph()) graph_.reset(capture(streams));
  if (graph_ == nullptr) return start_each(streams);
  check(api().hipGraphLaunch(graph_.get(), streams.main()), "submit work");
}

void Recording::start(const Kernels& kernels, const Streams& streams) {
  const bool forks = kernels.size() > 1 && streams.can_fork();
  const std::array turns{streams.main(), forks ? streams.fork() : streams.main()};
  for (size_t i = 0; i < kernels.size(); ++i) {
    const Kernel& kernel = kernels[i];
    void* call = const_cast<uint32_t*>(kernel.call.data());
    check(api().hipModuleLaunchKernel(kernel.function, kernel.groups[0], kernel.groups[1], kernel.groups[2],
                                      kernel.threads, 1, 1, 0, turns[i % 2], &call, nullptr),
          "start a kernel");
  }
  if (forks) streams.join();
}

void Recording::start(const Copy& copy, const Streams& streams) {
  check(api().hipMemcpyAsync(copy.to, copy.from, copy.bytes, CopyKind::Default, streams.main()), "start a copy");
}

void Recording::start(const Fill& fill, const Streams& streams) {
  check(api().hipMemsetD32Async(fill.to, std::bit_cast<int>(fill.word), fill.words, streams.main()), "fill a buffer");
}

void Recording::start(const Stamp& stamp, const Streams& streams) const { stamps_[stamp.index].record(streams.main()); }

void Recording::start_each(const Streams& streams) const {
  for (const auto& command : commands_)
    std::visit([&](const auto& specific) { this->start(specific, streams); }, command);
}

bool Recording::suits_a_graph() const {
  return commands_.size() > 1 &&
         std::ranges::all_of(commands_, [](const auto& command) { return std::holds_alternative<Kernels>(command); });
}

// A relaxed capture leaves other threads free to allocate, as they do when another model loads.
ExecutableHandle Recording::capture(const Streams& streams) const {
  check(api().hipStreamBeginCapture(streams.main(), CaptureMode::Relaxed), "record a graph");
  GraphHandle captured = nullptr;
  try {
    start_each(streams);
  } catch (...) {
    if (api().hipStreamEndCapture(streams.main(), &captured) == Status::Success) api().hipGraphDestroy(captured);
    throw;
  }
  check(api().hipStreamEndCapture(streams.main(), &captured), "record a graph");
  const Owned<GraphHandle> graph(captured, api().hipGraphDestroy);
  ExecutableHandle executable = nullptr;
  check(api().hipGraphInstantiateWithFlags(&executable, graph.get(), 0), "prepare a graph");
  return executable;
}

}  // namespace ridge::hip
