#include "engine/memory_plan.h"

#include <algorithm>
#include <set>

#include "base/arithmetic.h"
#include "base/error.h"

namespace ridge {
namespace {

constexpr uint32_t kLargestDefaultContext = 32768;
constexpr uint64_t kLargestHeadroom = uint64_t{512} << 20;

// Narrower chunks read prompts much more slowly, so only a context that is required may push them below 256.
constexpr uint32_t kFewestRowsForWishedContext = 256;
constexpr uint32_t kFewestRows = 32;

// One to take a snapshot while every sequence runs, and one so that resuming does not displace what it resumes.
constexpr uint32_t kFewestCacheSlots = 2;
constexpr uint64_t kMostSpareSlots = 32;
constexpr uint64_t kMostDefaultPages = 4096;
constexpr uint64_t kMostPages = 1 << 16;

// The driver and the desktop also allocate, and a device that is overdrawn spills silently.
uint64_t memory_budget(const DeviceInfo& device, std::optional<uint64_t> limit) {
  const uint64_t usable = device.free_memory - std::min(device.free_memory / 16, kLargestHeadroom);
  return std::min(usable, limit.value_or(UINT64_MAX));
}

std::string joined(const std::set<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
  return text;
}

void check_forced_variant(const Backend& backend, const Plan& plan, const std::string& name,
                          const std::string& variant) {
  std::set<std::string> ops;
  std::set<std::string> variants;
  for (const Op& op : plan.ops) {
    ops.emplace(op_name(op));
    if (op_name(op) != name) continue;
    for (VariantInfo& offered : backend.variants(op)) variants.insert(std::move(offered.name));
  }
  if (!ops.contains(name))
    throw InputError("this model has no op named '{}'; give --kernel one of {}", name, joined(ops));
  if (!variants.contains(variant)) {
    throw InputError("{} has no variant '{}' on {}; choose from {}", name, variant, backend.device().name,
                     joined(variants));
  }
}

class Fitter {
 public:
  Fitter(const Backend& backend, const Plan& plan, const Workload& workload)
      : backend_(backend), plan_(plan), workload_(workload) {
    base_.precision = workload.precision.value_or(default_precision(plan));
    base_.forced_variants = workload.forced_variants;
    base_.chosen_variants = workload.chosen_variants;
    base_.offload = workload.offload;
    base_.memory_limit = memory_budget(backend.device(), workload.memory_limit);
  }

  LoadOptions options(uint32_t context, uint32_t rows) const {
    LoadOptions result = base_;
    result.capacity = {
        .rows = static_cast<uint32_t>(std::min<uint64_t>(rows, uint64_t{context} * workload_.sequences)),
        .spans = workload_.sequences,
        .outputs = workload_.outputs,
        .context = context,
        // A snapshot shares every page but its last, partial one.
        .pages =
            (workload_.shares_pages ? 1 : workload_.sequences) * ceil_div(context, kPageTokens) + workload_.snapshots,
        .slots = workload_.sequences + workload_.snapshots,
    };
    result.capacity.verified_rows = std::min(workload_.verified_rows, result.capacity.rows);
    result.capacity.outputs = std::max(result.capacity.outputs, result.capacity.verified_rows);
    return result;
  }

  bool fits(uint32_t context, uint32_t rows) const { return need(context, rows).total() <= base_.memory_limit; }

  // In whole pages, below a context that does not fit; 0 if none does.
  uint32_t largest_context(uint32_t misfit, uint32_t rows) const {
    uint32_t low = 0;
    uint32_t high = ceil_div(misfit, kPageTokens);
    while (high - low > 1) {
      const uint32_t middle = low + (high - low) / 2;
      (fits(middle * kPageTokens, rows) ? low : high) = middle;
    }
    return low * kPageTokens;
  }

  [[noreturn]] void refuse(uint32_t context, uint32_t rows, std::string_view remedy) const {
    const MemoryNeed sizes = need(context, rows);
    const std::string room = format_bytes(base_.memory_limit);
    throw InputError("the model needs {} at a context of {} (weights {}, state {}, scratch {}) but {}; {}",
                     format_bytes(sizes.total()), context, format_bytes(sizes.weights), format_bytes(sizes.state),
                     format_bytes(sizes.scratch),
                     limited_by_flag() ? "--vram allows " + room : backend_.device().name + " can spare " + room,
                     remedy);
  }

  bool limited_by_flag() const { return workload_.memory_limit == base_.memory_limit; }

 private:
  MemoryNeed need(uint32_t context, uint32_t rows) const { return backend_.memory_need(plan_, options(context, rows)); }

  const Backend& backend_;
  const Plan& plan_;
  const Workload& workload_;
  LoadOptions base_;
};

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

LoadOptions fit(const Backend& backend, const Plan& plan, const Workload& workload) {
  const Fitter fitter(backend, plan, workload);
  const uint32_t context = workload.context.size;
  const uint32_t fewest_rows = workload.rows.required      ? workload.rows.size
                               : workload.context.required ? kFewestRows
                                                           : kFewestRowsForWishedContext;
  uint32_t rows = workload.rows.size > 0 ? workload.rows.size : default_rows(backend.device().kind);
  while (rows > fewest_rows && !fitter.fits(context, rows)) rows = std::max(rows / 2, fewest_rows);
  if (fitter.fits(context, rows)) return fitter.options(context, rows);

  const uint32_t largest = fitter.largest_context(context, rows);
  if (largest == 0) {
    fitter.refuse(std::min(context, kPageTokens), rows,
                  fitter.limited_by_flag() ? "raise --vram or use a smaller quantisation"
                                           : "use a smaller quantisation or another --device");
  }
  if (workload.context.required) {
    fitter.refuse(context, rows, format_text("a context of {} would fit (-c {})", largest, largest));
  }
  return fitter.options(largest, rows);
}

LoadOptions fit_shared(const Backend& backend, const Plan& plan, Workload workload) {
  const std::optional<uint64_t> cache_bytes = workload.cache_bytes;
  workload.snapshots = kFewestCacheSlots;
  workload.outputs = workload.sequences;

  // Wide chunks are worth more than context beyond the usual.
  const uint32_t wished = workload.context.size;
  if (!workload.context.required) workload.context.size = std::min(wished, kLargestDefaultContext);
  LoadOptions options = fit(backend, plan, workload);
  const Fitter fitter(backend, plan, workload);
  const uint32_t rows = options.capacity.rows;
  if (options.capacity.context < wished) {
    const uint32_t longer = fitter.fits(wished, rows) ? wished : fitter.largest_context(wished, rows);
    options = fitter.options(std::max(longer, options.capacity.context), rows);
  }

  const uint64_t spare = options.memory_limit - backend.memory_need(plan, options).total();
  if (cache_bytes > spare) {
    throw InputError("only {} is left for the cache at a context of {}; lower --cache-vram or -c", format_bytes(spare),
                     options.capacity.context);
  }
  const uint64_t full_contexts = uint64_t{workload.sequences + 1} * options.capacity.pages;
  enlarge_pools(options.capacity, plan.state(), cache_bytes.value_or(spare / 4),
                cache_bytes ? kMostPages : std::min(full_contexts, kMostDefaultPages));
  return options;
}

}  // namespace

uint32_t default_context(uint32_t trained_context) {
  return trained_context == 0 ? kLargestDefaultContext : std::min(trained_context, kLargestDefaultContext);
}

uint32_t default_rows(DeviceKind device) { return device == DeviceKind::Cpu ? 512 : 2048; }

Precision default_precision(const Plan& plan) {
  return plan.bits_per_weight() > 7 ? Precision::Exact : Precision::Fast;
}

LoadOptions plan_memory(const Backend& backend, const Plan& plan, const Workload& workload) {
  for (const auto& [op, variant] : workload.forced_variants) check_forced_variant(backend, plan, op, variant);
  return workload.shares_pages ? fit_shared(backend, plan, workload) : fit(backend, plan, workload);
}

}  // namespace ridge
