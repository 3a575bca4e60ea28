#include "engine/misfit.h"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/setting.h"
#include "engine/fitter.h"
#include "graph/kv_modes.h"

namespace ridge {
namespace {

constexpr uint64_t kMebibyte = uint64_t{1} << 20;

std::optional<uint32_t> unless_zero(uint32_t value) { return value > 0 ? std::optional(value) : std::nullopt; }

// A power of two.
std::optional<uint32_t> largest_batch(const Fitter& fitter, uint32_t context, uint32_t rows) {
  if (rows <= kSmallestBatch || !fitter.fits(context, kSmallestBatch)) return {};
  return 1U << last_that(0, std::bit_width(rows), [&](uint32_t bits) { return fitter.fits(context, 1U << bits); });
}

std::optional<KvMode> finest_kv_mode(const Fitter& fitter, uint32_t context, uint32_t rows) {
  const Plan& plan = fitter.plan();
  for (const KvModeInfo& mode : kv_modes()) {
    if (mode.mode <= kv_mode_of(plan) || !allows_kv_mode(plan, mode.mode)) continue;
    if (Fitter(fitter.backend(), with_kv_mode(plan, mode.mode), fitter.workload()).fits(context, rows))
      return mode.mode;
  }
  return {};
}

std::optional<uint32_t> most_gpu_layers(const Fitter& fitter, uint32_t context, uint32_t rows) {
  if (fitter.device().kind == DeviceKind::Cpu) return {};
  Workload fewer = fitter.workload();
  const uint32_t most = std::min<uint32_t>(fitter.plan().layers.size(), fewer.gpu_layers);
  return unless_zero(last_that(0, most, [&](uint32_t layers) {
    fewer.gpu_layers = layers;
    return Fitter(fitter.backend(), fitter.plan(), fewer).fits(context, rows);
  }));
}

void add_shared_ram(const Fitter& fitter, uint64_t bytes, Remedies& remedies) {
  const MemoryBudget& budget = fitter.budget();
  if (budget.is_users_limit || bytes <= budget.usable || !fitter.workload().earlier_gpus.empty()) return;
  const SharedRam& ram = fitter.device().shared_ram;
  if (!ram.raising_limit.empty() && bytes <= budget.usable + ram.beyond_limit) {
    remedies.raising_system_limit = ram.raising_limit;
  } else if (bytes <= memory_budget(fitter.device(), UINT64_MAX).usable) {
    remedies.memory_limit = ceil_div(limit_that_allows(bytes), kMebibyte) * kMebibyte;
  }
}

Message describe_cause(const Misfit& misfit) {
  const MemoryBudget& budget = misfit.budget;
  if (misfit.total() <= budget.usable && !misfit.within_limits) {
    return format_text("at a context of {} and a batch size of {}, a buffer or a dispatch is larger than {} allows",
                       misfit.context, misfit.rows, misfit.device);
  }
  Message room = budget.is_users_limit
                     ? Message::format("{} allows {}", Setting::MemoryLimit, format_bytes(budget.allowed))
                     : Message::format("{} can spare {}", misfit.device, format_bytes(budget.usable));
  if (budget.is_users_limit && budget.usable < budget.allowed) {
    room += format_text(", less {} of headroom", format_bytes(budget.allowed - budget.usable));
  }
  if (misfit.total() <= budget.usable) room += ", and no layer can be divided between devices";
  const std::string tower = misfit.tower > 0 ? ", vision tower " + format_bytes(misfit.tower) : "";
  return Message::format("the model needs {} at a context of {} (weights {}, KV and state {}, scratch {}{}) but {}",
                         format_bytes(misfit.total()), misfit.context, format_bytes(misfit.weights),
                         format_bytes(misfit.state), format_bytes(misfit.scratch), tower, room);
}

// "A would fit, and so would B or C"
Message describe_savings(const Misfit& misfit) {
  const Remedies& remedies = misfit.remedies;
  std::vector<Message> found;
  if (remedies.context) {
    found.push_back(Message::format("a context of {0} would fit ({1} {0})", *remedies.context, Setting::Context));
  }
  const auto add = [&](Setting setting, const auto& value) {
    found.push_back(Message::format("{} {}{}", setting, value, found.empty() ? " would fit" : ""));
  };
  if (remedies.rows) add(Setting::BatchSize, *remedies.rows);
  if (remedies.kv_mode) add(Setting::KvMode, info(*remedies.kv_mode).name);
  if (remedies.gpu_layers) add(Setting::GpuLayers, *remedies.gpu_layers);
  if (found.empty()) {
    return misfit.budget.is_users_limit
               ? Message::format("raise {} or use a smaller quantisation", Setting::MemoryLimit)
               : Message::format("use a smaller quantisation or another {}", Setting::Device);
  }
  Message text = found[0];
  for (size_t i = 1; i < found.size(); ++i) (text += i == 1 ? ", and so would " : " or ") += found[i];
  return text;
}

Message describe_shared_ram(const Remedies& remedies) {
  if (!remedies.raising_system_limit.empty())
    return "; or let the GPU use more of the RAM: " + remedies.raising_system_limit;
  if (!remedies.memory_limit) return {};
  return Message::format("; or take RAM that is otherwise left to the system, with {} {}M", Setting::MemoryLimit,
                         *remedies.memory_limit / kMebibyte);
}

}  // namespace

Misfit examine_misfit(const Fitter& fitter, uint32_t context, uint32_t rows) {
  const MemoryNeed sizes = fitter.need(fitter.options(context, rows));
  const uint64_t tower = fitter.workload().tower_bytes;
  Misfit misfit{.device = fitter.device_names(),
                .context = context,
                .rows = rows,
                .weights = sizes.weights,
                .state = sizes.state,
                .scratch = sizes.scratch,
                .tower = tower,
                .within_limits = sizes.within_limits,
                .budget = fitter.budget(),
                .remedies = {.context = unless_zero(fitter.largest_context(context, rows)),
                             .rows = largest_batch(fitter, context, rows),
                             .kv_mode = finest_kv_mode(fitter, context, rows),
                             .gpu_layers = most_gpu_layers(fitter, context, rows)}};
  add_shared_ram(fitter, misfit.total(), misfit.remedies);
  return misfit;
}

DoesNotFit::DoesNotFit(Misfit found)
    : OutOfMemory("{}; {}{}", describe_cause(found), describe_savings(found), describe_shared_ram(found.remedies)),
      misfit(std::move(found)) {}

}  // namespace ridge
