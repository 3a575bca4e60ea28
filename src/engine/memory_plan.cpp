#include "engine/memory_plan.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/resources.h"
#include "base/setting.h"
#include "engine/fitter.h"
#include "engine/forced_variants.h"
#include "engine/misfit.h"

namespace ridge {
namespace {

// A default context passes the ample size only with memory that would buy no speed.
constexpr uint32_t kAmpleContext = 65536;
constexpr uint32_t kLongestDefaultContext = 1 << 20;
constexpr uint32_t kShortestUsefulContext = 8192;

// An integrated GPU's memory is the system's RAM. So the context beyond the ample size may take only an eighth of it,
// and the cache a sixteenth.
constexpr uint64_t kSharedPartForContext = 8;
constexpr uint64_t kSharedPartForCache = 16;

// Prefill is much slower in smaller batches, so only a context that is required may shrink them further.
constexpr uint32_t kSmallestBatchForWishedContext = 256;

constexpr uint64_t kMostSpareSlots = 32;
constexpr uint64_t kMostDefaultPages = 4096;
constexpr uint64_t kMostPages = 1 << 16;

// A quarter goes to snapshots, and the rest to pages.
void enlarge_pools(Capacity& capacity, const StateSize& state, uint64_t bytes, uint64_t most_pages) {
  if (state.recurrent_bytes_per_slot > 0) {
    const uint64_t slots = std::min(bytes / 4 / state.recurrent_bytes_per_slot, kMostSpareSlots);
    capacity.slots += slots;
    bytes -= slots * state.recurrent_bytes_per_slot;
  }
  const uint64_t pages = capacity.pages + bytes / std::max<uint64_t>(state.paged_bytes_per_token * kPageTokens, 1);
  capacity.pages = std::max<uint64_t>(capacity.pages, std::min(pages, most_pages));
}

// Offloading even one expert makes every layer wait for the host. So the context passes `least` only as far as all
// experts stay, beside the vision tower if they can.
uint32_t context_beside_experts(const Fitter& fitter, uint32_t least, uint32_t most, uint32_t rows) {
  for (const uint64_t beside : {fitter.workload().tower_bytes, uint64_t{0}}) {
    const auto holds_experts = [&](uint32_t tokens) {
      return tokens < least || fitter.spare_beside_experts(fitter.options(tokens, rows)) >= beside;
    };
    if (holds_experts(least)) return std::max(longest_context_that(most, holds_experts), least);
  }
  return most;
}

LoadOptions fit(const Fitter& fitter) {
  const Workload& workload = fitter.workload();
  const Wish& wish = workload.context;
  const uint32_t context = wish.required ? wish.size : std::min(wish.size, std::max(kUsualContext, wish.needed));
  const uint32_t slowest_rows = wish.required ? kSmallestBatch : kSmallestBatchForWishedContext;
  const uint32_t fewest_rows =
      workload.rows.required ? workload.rows.size : std::max(slowest_rows, workload.fewest_rows);
  uint32_t rows = workload.rows.size > 0 ? workload.rows.size : default_rows(fitter.device().kind);
  if (!workload.rows.required) rows = std::max(rows, workload.fewest_rows);
  while (rows > fewest_rows && !fitter.fits(context, rows)) rows = std::max(rows / 2, fewest_rows);

  uint32_t largest = fitter.largest_context(wish.size, rows);
  if (largest < wish.size && wish.required) throw DoesNotFit(examine_misfit(fitter, wish.size, rows));
  if (largest == 0) throw DoesNotFit(examine_misfit(fitter, std::min(wish.size, kShortestUsefulContext), rows));
  if (const uint32_t ample = std::max(kAmpleContext, wish.needed); largest > ample && !wish.required) {
    const auto costs_little = [&](uint32_t tokens) {
      if (!fitter.runs_at_full_speed(tokens, rows)) return false;
      return !fitter.shares_ram() ||
             fitter.taken(tokens, rows) <= fitter.taken(ample, rows) + fitter.budget().usable / kSharedPartForContext;
    };
    largest = longest_context_that(largest, [&](uint32_t tokens) { return tokens <= ample || costs_little(tokens); });
    largest = std::max(largest, ample);
  }
  if (largest > context) largest = context_beside_experts(fitter, context, largest, rows);
  return fitter.options(largest, rows);
}

std::vector<DevicePlan> fit_shared(const Backend& backend, const Plan& plan, Workload workload) {
  const std::optional<uint64_t> cache_bytes = workload.cache_bytes;
  workload.snapshots = kFewestCacheSlots;
  workload.outputs = workload.sequences;
  const Fitter fitter(backend, plan, workload);
  LoadOptions options = fit(fitter);

  const uint64_t spare = fitter.budget().usable - fitter.taken(options);
  if (cache_bytes > spare) {
    throw OutOfMemory("only {} is left for the cache at a context of {}; lower {} or {}", format_bytes(spare),
                      options.capacity.context, Setting::CacheVram, Setting::Context);
  }
  const uint64_t full_contexts = uint64_t{workload.sequences + 1} * options.capacity.pages;
  const std::optional<uint64_t> beside_experts = fitter.spare_beside_experts(options);
  uint64_t usual_bytes = beside_experts.value_or(spare / 4) / 4;
  if (beside_experts >= workload.tower_bytes) usual_bytes = (*beside_experts - workload.tower_bytes) / 4;
  if (fitter.shares_ram()) usual_bytes = std::min(usual_bytes, fitter.budget().usable / kSharedPartForCache);
  // Buffers have limits of their own, and a device's pages may be padded.
  for (uint64_t bytes = cache_bytes.value_or(usual_bytes); bytes > 0; bytes = bytes * 7 / 8) {
    LoadOptions larger = options;
    enlarge_pools(larger.capacity, fitter.device_state(), bytes,
                  cache_bytes ? kMostPages : std::min(full_contexts, kMostDefaultPages));
    if (fitter.fits(larger)) return fitter.finish(larger);
  }
  return fitter.finish(options);
}

}  // namespace

uint32_t default_context(uint32_t trained_context) {
  return trained_context == 0 ? kUsualContext : std::min(trained_context, kLongestDefaultContext);
}

uint32_t default_rows(DeviceKind device) { return device == DeviceKind::Cpu ? 512 : 2048; }

Precision default_precision(const Plan& plan) {
  return plan.bits_per_weight() > 7 ? Precision::Exact : Precision::Fast;
}

MemoryReport& MemoryReport::operator+=(const MemoryReport& more) {
  using Report = MemoryReport;
  for (const auto part : {&Report::weights, &Report::kv, &Report::host_kv, &Report::recurrent, &Report::scratch,
                          &Report::tower, &Report::for_speed, &Report::headroom, &Report::allowed,
                          &Report::experts_need, &Report::experts_want, &Report::host_experts})
    this->*part += more.*part;
  return *this;
}

std::vector<DevicePlan> plan_devices(const Backend& backend, const Plan& plan, const Workload& workload) {
  for (const auto& [op, variant] : workload.forced_variants) {
    for (const GpuShare& gpu : workload.earlier_gpus) check_forced_variant(*gpu.backend, plan, op, variant);
    check_forced_variant(backend, plan, op, variant);
  }
  if (workload.shares_pages) return fit_shared(backend, plan, workload);
  const Fitter fitter(backend, plan, workload);
  return fitter.finish(fit(fitter));
}

LoadOptions plan_memory(const Backend& backend, const Plan& plan, const Workload& workload) {
  return std::move(plan_devices(backend, plan, workload).back().options);
}

uint64_t ram_beside(const DeviceInfo& device, const MemoryReport& memory) {
  if (device.kind != DeviceKind::IntegratedGpu) return available_memory();
  const uint64_t for_gpu = std::max(memory.allowed - memory.headroom, device.free_memory - device.shared_ram.reserved);
  const uint64_t for_both = for_gpu + device.shared_ram.beyond_limit;
  return std::min(available_memory(), for_both - std::min(for_both, memory.total()));
}

}  // namespace ridge
