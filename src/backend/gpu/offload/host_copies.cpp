#include "backend/gpu/offload/host_copies.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/stream_copy.h"
#include "base/thread_pool.h"

namespace ridge::gpu {
namespace {

// In rising order, so that copies of neighbours join.
std::vector<uint32_t> first_share(std::span<const uint32_t> priority, double share) {
  std::vector<uint32_t> experts(priority.begin(), priority.begin() + std::lround(share * priority.size()));
  std::ranges::sort(experts);
  return experts;
}

}  // namespace

HostBudget share_host_memory(double all_bytes, double uncached, double host_bytes, double pinned_bytes) {
  const double room = std::max(host_bytes, 0.0) / all_bytes;
  if (room < 2 * uncached) return {.for_cpu = std::max(room - uncached, 0.0), .reads_file = true};
  const double each = std::min(room / 2, 1.0);
  return {each, each, std::clamp(pinned_bytes / all_bytes, 0.0, each)};
}

HostBudget one_host_copy(double all_bytes, double uncached, double host_bytes) {
  const double room = std::max(host_bytes, 0.0) / all_bytes;
  return {.for_cpu = std::min(room, uncached), .reads_file = room < uncached};
}

HostCopies::HostCopies(Executor& executor, const ExpertLayer& layer, std::span<const uint32_t> priority,
                       const HostBudget& budget)
    : layer_(&layer), cpu_(&executor.host_experts()), cpu_bytes_(cpu_->packed_bytes(layer.op->experts[0])) {
  const Mixture& op = *layer.op;
  for_cpu_ = Shelf(op.routed(), first_share(priority, budget.for_cpu));
  if (!for_cpu_.held().empty()) cpu_memory_ = PageBuffer(for_cpu_.held().size() * cpu_bytes_);
  // An expert for each thread, or all would wait for the same new page.
  cpu_->threads().for_each(for_cpu_.held().size(), [&](size_t slot, unsigned /*thread*/) {
    ThreadPool alone(1);
    cpu_->pack(op.experts[for_cpu_.held()[slot]], cpu_slot(slot), alone);
  });

  const uint64_t bytes = layer.layout.routed_bytes();
  const uint64_t fitting = executor.device().features().buffer_bytes / bytes;
  std::vector<uint32_t> pinned = first_share(priority, std::min(budget.pinned, 1.0 * fitting / op.routed()));
  try {
    if (!pinned.empty()) pinned_memory_ = executor.device().allocate(pinned.size() * bytes, Placement::Host);
  } catch (const Error&) {
    pinned.clear();  // drivers differ in how much they will pin, and do not say
  }
  cpu_->threads().for_each(pinned.size(), [&](size_t slot, unsigned /*thread*/) {
    layer.layout.pack(pinned[slot], &pinned_memory_->mapped<std::byte>()[slot * bytes]);
  });
  pinned_ = Shelf(op.routed(), std::move(pinned));

  std::vector<uint32_t> unpinned = first_share(priority, budget.for_gpu);
  std::erase_if(unpinned, [&](uint32_t expert) { return pinned_.holds(expert); });
  if (!unpinned.empty()) unpinned_memory_ = PageBuffer(unpinned.size() * bytes);
  cpu_->threads().for_each(unpinned.size(), [&](size_t slot, unsigned /*thread*/) {
    layer.layout.pack(unpinned[slot], unpinned_memory_.data() + slot * bytes);
  });
  unpinned_ = Shelf(op.routed(), std::move(unpinned));
}

std::optional<BufferCopy> HostCopies::copy(uint32_t expert, const Buffer& target, uint64_t offset) const {
  const std::optional<uint32_t> slot = pinned_.slot(expert);
  if (!slot) return {};
  const uint64_t bytes = layer_->layout.routed_bytes();
  return BufferCopy{pinned_memory_.get(), &target, {*slot * bytes, offset, bytes}};
}

void HostCopies::stage(std::span<const uint32_t> experts, std::byte* target) const {
  const uint64_t bytes = layer_->layout.routed_bytes();
  const uint32_t parts = ceil_div(2 * cpu_->threads().size(), experts.size());
  const auto start_of = [&](uint32_t part) { return std::min<uint64_t>(round_up(bytes * part / parts, 64), bytes); };
  cpu_->threads().for_each(experts.size() * parts, [&](size_t task, unsigned /*thread*/) {
    const uint32_t expert = experts[task / parts];
    const uint32_t part = task % parts;
    std::byte* place = target + task / parts * bytes;
    if (const std::optional<uint32_t> slot = unpinned_.slot(expert)) {
      const uint64_t start = start_of(part);
      stream_copy(unpinned_memory_.data() + *slot * bytes + start, start_of(part + 1) - start, place + start);
    } else {
      layer_->layout.pack(expert, place, part, parts);
    }
  });
}

const std::byte* HostCopies::for_cpu(uint32_t expert, const Demand& demand, const LayerState& state) {
  if (const std::optional<uint32_t> slot = for_cpu_.slot(expert)) return cpu_slot(*slot);
  // The busier a cached expert is, the longer it will stay there.
  const auto worth = [&](uint32_t held) {
    return demand.tokens[held] > 0 ? INFINITY : state.cache.holds(held) ? -1 - state.scores[held] : state.scores[held];
  };
  const auto least = std::ranges::min_element(for_cpu_.held(), {}, worth);
  if (least == for_cpu_.held().end() || worth(*least) >= state.scores[expert]) return nullptr;
  const uint32_t slot = least - for_cpu_.held().begin();
  cpu_->pack(layer_->op->experts[expert], cpu_slot(slot), cpu_->threads());
  for_cpu_.put(expert, slot);
  return cpu_slot(slot);
}

}  // namespace ridge::gpu
