#include "engine/memory_plan.h"

#include <algorithm>
#include <bit>
#include <set>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/resources.h"
#include "engine/layer_split.h"
#include "engine/memory_budget.h"
#include "graph/kv_modes.h"

namespace ridge {
namespace {

// A wished context goes beyond the first of these only with wide chunks, and beyond the second only with memory that
// would buy no speed.
constexpr uint32_t kUsualContext = 32768;
constexpr uint32_t kAmpleContext = 65536;
constexpr uint32_t kLongestDefaultContext = 1 << 20;
constexpr uint32_t kShortestUsefulContext = 8192;

// An integrated GPU's memory is the system's RAM, so a context beyond the ample one and the cache get only these parts.
constexpr uint64_t kSharedPartForContext = 8;
constexpr uint64_t kSharedPartForCache = 16;

// Narrower chunks read prompts much more slowly, so only a context that is required may push them below 256.
constexpr uint32_t kFewestRowsForWishedContext = 256;
constexpr uint32_t kFewestRows = 32;

// One to take a snapshot while every sequence runs, and one so that resuming does not displace what it resumes.
constexpr uint32_t kFewestCacheSlots = 2;
constexpr uint64_t kMostSpareSlots = 32;
constexpr uint64_t kMostDefaultPages = 4096;
constexpr uint64_t kMostPages = 1 << 16;

// The last of low..high for which `holds`, which is true up to some point. `low` itself is not tried.
template <class Test>
uint32_t last_that(uint32_t low, uint32_t high, Test holds) {
  while (low < high) {
    const uint32_t middle = high - (high - low) / 2;
    if (holds(middle)) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

// `most` if that holds, or else whole pages; 0 if none does.
template <class Test>
uint32_t longest_context_that(uint32_t most, Test holds) {
  if (holds(most)) return most;
  return kPageTokens *
         last_that(0, (most - 1) / kPageTokens, [&](uint32_t pages) { return holds(pages * kPageTokens); });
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
      : backend_(backend),
        plan_(plan),
        workload_(workload),
        split_(plan, workload.gpu_layers),
        device_(backend.device()),
        budget_(memory_budget(device_, workload.memory_limit)) {
    base_.precision = workload.precision.value_or(default_precision(plan));
    base_.forced_variants = workload.forced_variants;
    base_.chosen_variants = workload.chosen_variants;
    base_.offload = workload.offload;
    base_.memory_limit = budget_.usable;
    base_.keeps_expanded_weights = !shares_ram();
  }

  bool shares_ram() const { return device_.kind == DeviceKind::IntegratedGpu; }
  uint64_t usable() const { return budget_.usable; }

  // Of the device's memory.
  uint64_t taken(const MemoryNeed& sizes) const { return sizes.total() + (shares_ram() ? sizes.host_state : 0); }
  uint64_t taken(uint32_t context, uint32_t rows) const { return taken(need(options(context, rows))); }

  // The limit that a load gets is for its total.
  LoadOptions finish(LoadOptions options) const {
    if (shares_ram()) options.memory_limit -= need(options).host_state;
    return options;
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

  MemoryNeed need(const LoadOptions& options) const {
    return backend_.memory_need(split_.device.plan, split_.device.options(options));
  }

  bool fits(uint32_t context, uint32_t rows) const {
    const MemoryNeed sizes = need(options(context, rows));
    return sizes.within_limits && taken(sizes) <= budget_.usable;
  }

  bool runs_at_full_speed(uint32_t context, uint32_t rows) const {
    LoadOptions unlimited = options(context, rows);
    unlimited.memory_limit = UINT64_MAX;
    const MemoryNeed wanted = need(unlimited);
    return taken(wanted) + wanted.for_speed <= budget_.usable;
  }

  // What is left if every expert that may be on the device is there.
  std::optional<uint64_t> spare_beside_experts(LoadOptions options) const {
    options.offload.cpu_layers = options.offload.cpu_layers.value_or(0);
    const uint64_t total = taken(need(options));
    return total <= budget_.usable ? std::optional(budget_.usable - total) : std::nullopt;
  }

  uint32_t largest_context(uint32_t most, uint32_t rows) const {
    return longest_context_that(most, [&](uint32_t context) { return fits(context, rows); });
  }

  StateSize device_state() const { return split_.device.plan.state(); }

  [[noreturn]] void refuse(uint32_t context, uint32_t rows) const {
    const MemoryNeed sizes = need(options(context, rows));
    const std::string& name = device_.name;
    if (taken(sizes) <= budget_.usable) {
      throw InputError("at a context of {} and a prefill of {}, a buffer or a dispatch is larger than {} allows; {}",
                       context, rows, name, remedies(context, rows));
    }
    std::string room = budget_.by_flag ? "--vram allows " + format_bytes(budget_.allowed)
                                       : name + " can spare " + format_bytes(budget_.usable);
    if (budget_.by_flag && budget_.usable < budget_.allowed) {
      room += format_text(", less {} of headroom", format_bytes(budget_.allowed - budget_.usable));
    }
    throw InputError("the model needs {} at a context of {} (weights {}, state {}, scratch {}) but {}; {}{}",
                     format_bytes(taken(sizes)), context, format_bytes(sizes.weights),
                     format_bytes(taken(sizes) - sizes.weights - sizes.scratch), format_bytes(sizes.scratch), room,
                     remedies(context, rows), more_shared_ram(taken(sizes)));
  }

 private:
  // The smallest change of each kind with which the workload would fit.
  std::string remedies(uint32_t context, uint32_t rows) const {
    std::vector<std::string> found;
    if (const uint32_t largest = largest_context(context, rows); largest > 0) {
      found.push_back(format_text("a context of {} would fit (-c {})", largest, largest));
    }
    const auto add = [&](const std::string& flag) { found.push_back(found.empty() ? flag + " would fit" : flag); };
    if (rows > kFewestRows && fits(context, kFewestRows)) {
      const auto power = last_that(0, std::bit_width(rows), [&](uint32_t bits) { return fits(context, 1U << bits); });
      add(format_text("--prefill {}", 1U << power));
    }
    if (const std::optional<KvMode> mode = finest_kv_mode(context, rows)) add(format_text("--kv {}", info(*mode).name));
    if (const uint32_t layers = most_gpu_layers(context, rows); layers > 0) add(format_text("--gpu-layers {}", layers));
    if (found.empty()) {
      return budget_.by_flag ? "raise --vram or use a smaller quantisation"
                             : "use a smaller quantisation or another --device";
    }
    std::string text = found[0];
    for (size_t i = 1; i < found.size(); ++i) text += (i == 1 ? ", and so would " : " or ") + found[i];
    return text;
  }

  // How an integrated GPU could be given so many bytes, if the RAM has them.
  std::string more_shared_ram(uint64_t bytes) const {
    const SharedRam& ram = device_.shared_ram;
    if (budget_.by_flag) return {};
    if (!ram.raising_limit.empty() && bytes <= budget_.usable + ram.beyond_limit)
      return "; or let the GPU use more of the RAM: " + ram.raising_limit;
    if (bytes > memory_budget(device_, UINT64_MAX).usable) return {};
    return format_text("; or take RAM that is otherwise left to the system, with --vram {}M",
                       ceil_div(limit_that_allows(bytes), uint64_t{1} << 20));
  }

  std::optional<KvMode> finest_kv_mode(uint32_t context, uint32_t rows) const {
    for (const KvModeInfo& mode : kv_modes()) {
      if (mode.mode <= kv_mode_of(plan_) || !allows_kv_mode(plan_, mode.mode)) continue;
      if (Fitter(backend_, with_kv_mode(plan_, mode.mode), workload_).fits(context, rows)) return mode.mode;
    }
    return {};
  }

  uint32_t most_gpu_layers(uint32_t context, uint32_t rows) const {
    if (device_.kind == DeviceKind::Cpu) return 0;
    Workload fewer = workload_;
    return last_that(0, std::min<uint32_t>(plan_.layers.size(), workload_.gpu_layers), [&](uint32_t layers) {
      fewer.gpu_layers = layers;
      return Fitter(backend_, plan_, fewer).fits(context, rows);
    });
  }

  const Backend& backend_;
  const Plan& plan_;
  const Workload& workload_;
  LayerSplit split_;
  DeviceInfo device_;
  MemoryBudget budget_;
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

LoadOptions fit(const Fitter& fitter, const Workload& workload, DeviceKind device) {
  const Wish& wish = workload.context;
  const uint32_t context = wish.required ? wish.size : std::min(wish.size, std::max(kUsualContext, wish.needed));
  const uint32_t fewest_rows = workload.rows.required ? workload.rows.size
                               : wish.required        ? kFewestRows
                                                      : kFewestRowsForWishedContext;
  uint32_t rows = workload.rows.size > 0 ? workload.rows.size : default_rows(device);
  while (rows > fewest_rows && !fitter.fits(context, rows)) rows = std::max(rows / 2, fewest_rows);

  uint32_t largest = fitter.largest_context(wish.size, rows);
  if (largest < wish.size && wish.required) fitter.refuse(wish.size, rows);
  if (largest == 0) fitter.refuse(std::min(wish.size, kShortestUsefulContext), rows);
  if (const uint32_t ample = std::max(kAmpleContext, wish.needed); largest > ample && !wish.required) {
    const auto costs_little = [&](uint32_t tokens) {
      if (!fitter.runs_at_full_speed(tokens, rows)) return false;
      return !fitter.shares_ram() ||
             fitter.taken(tokens, rows) <= fitter.taken(ample, rows) + fitter.usable() / kSharedPartForContext;
    };
    largest = longest_context_that(largest, [&](uint32_t tokens) { return tokens <= ample || costs_little(tokens); });
    largest = std::max(largest, ample);
  }
  // Offloading even one expert makes every layer wait for the host.
  const auto holds_experts = [&](uint32_t tokens) {
    return tokens < context || fitter.spare_beside_experts(fitter.options(tokens, rows)).has_value();
  };
  if (largest > context && holds_experts(context))
    largest = std::max(longest_context_that(largest, holds_experts), context);
  return fitter.options(largest, rows);
}

LoadOptions fit_shared(const Backend& backend, const Plan& plan, Workload workload) {
  const std::optional<uint64_t> cache_bytes = workload.cache_bytes;
  workload.snapshots = kFewestCacheSlots;
  workload.outputs = workload.sequences;
  const Fitter fitter(backend, plan, workload);
  LoadOptions options = fit(fitter, workload, backend.device().kind);

  const uint64_t spare = fitter.usable() - fitter.taken(fitter.need(options));
  if (cache_bytes > spare) {
    throw InputError("only {} is left for the cache at a context of {}; lower --cache-vram or -c", format_bytes(spare),
                     options.capacity.context);
  }
  const uint64_t full_contexts = uint64_t{workload.sequences + 1} * options.capacity.pages;
  uint64_t usual_bytes = fitter.spare_beside_experts(options).value_or(spare / 4) / 4;
  if (fitter.shares_ram()) usual_bytes = std::min(usual_bytes, fitter.usable() / kSharedPartForCache);
  // Buffers have limits of their own, and a device's pages may be padded.
  for (uint64_t bytes = cache_bytes.value_or(usual_bytes); bytes > 0; bytes = bytes * 7 / 8) {
    LoadOptions larger = options;
    enlarge_pools(larger.capacity, fitter.device_state(), bytes,
                  cache_bytes ? kMostPages : std::min(full_contexts, kMostDefaultPages));
    const MemoryNeed need = fitter.need(larger);
    if (need.within_limits && fitter.taken(need) <= fitter.usable()) return fitter.finish(larger);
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

LoadOptions plan_memory(const Backend& backend, const Plan& plan, const Workload& workload) {
  for (const auto& [op, variant] : workload.forced_variants) check_forced_variant(backend, plan, op, variant);
  if (workload.shares_pages) return fit_shared(backend, plan, workload);
  const Fitter fitter(backend, plan, workload);
  return fitter.finish(fit(fitter, workload, backend.device().kind));
}

MemoryReport report_memory(const Backend& backend, const Plan& plan, const Workload& workload,
                           const LoadOptions& options) {
  const LayerSplit split(plan, workload.gpu_layers);
  const MemoryNeed need = backend.memory_need(split.device.plan, split.device.options(options));
  const MemoryBudget budget = memory_budget(backend.device(), workload.memory_limit);
  LoadOptions one_more = split.device.options(options);
  ++one_more.capacity.slots;
  const uint64_t recurrent =
      (backend.memory_need(split.device.plan, one_more).state - need.state) * options.capacity.slots;
  return {.weights = need.weights,
          .kv = need.state - recurrent,
          .host_kv = need.host_state,
          .recurrent = recurrent,
          .scratch = need.scratch,
          .for_speed = need.for_speed,
          .headroom = budget.allowed - budget.usable,
          .allowed = budget.allowed};
}

uint64_t ram_beside(const DeviceInfo& device, const MemoryReport& memory) {
  if (device.kind != DeviceKind::IntegratedGpu) return available_memory();
  const uint64_t for_gpu = std::max(memory.allowed - memory.headroom, device.free_memory - device.shared_ram.reserved);
  const uint64_t for_both = for_gpu + device.shared_ram.beyond_limit;
  return std::min(available_memory(), for_both - std::min(for_both, memory.total()));
}

}  // namespace ridge
