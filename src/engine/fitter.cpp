#include "engine/fitter.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace ridge {
namespace {

LoadOptions with_all_experts(LoadOptions options) {
  options.offload.cpu_layers = options.offload.cpu_layers.value_or(0);
  return options;
}

}  // namespace

Fitter::Fitter(const Backend& backend, const Plan& plan, const Workload& workload)
    : plan_(plan),
      workload_(workload),
      first_cut_(workload.cpu_cut(plan)),
      division_(plan, first_cut_, workload.earlier_gpus.size() + 1) {
  const auto add = [this](const Backend& device, const auto& wishes) {
    const DeviceInfo info = device.device();
    devices_.push_back(
        {&device, wishes.speed, &wishes.chosen_variants, info, memory_budget(info, wishes.memory_limit)});
  };
  for (const GpuShare& gpu : workload.earlier_gpus) add(*gpu.backend, gpu);
  add(backend, workload);
  base_.precision = workload.precision.value_or(default_precision(plan));
  base_.forced_variants = workload.forced_variants;
  base_.offload = workload.offload;
}

std::string Fitter::device_names() const {
  std::string names;
  for (const Device& device : devices_) names += (names.empty() ? "" : " and ") + device.info.name;
  return names;
}

MemoryBudget Fitter::budget() const {
  MemoryBudget sum{.is_users_limit = true};
  for (const Device& device : devices_) {
    sum.allowed += device.budget.allowed;
    sum.usable += device.budget.usable;
    sum.is_users_limit = sum.is_users_limit && device.budget.is_users_limit;
  }
  return sum;
}

bool Fitter::shares_ram() const { return std::ranges::any_of(devices_, &Device::shares_ram); }

LoadOptions Fitter::options(uint32_t context, uint32_t rows) const {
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

MemoryNeed Fitter::need(const LoadOptions& options) const { return need_with(divide(options), options); }

bool Fitter::fits(const LoadOptions& options) const { return division_.fill(has_room(options, true)).has_value(); }

uint32_t Fitter::largest_context(uint32_t most, uint32_t rows) const {
  return longest_context_that(most, [&](uint32_t context) { return fits(context, rows); });
}

bool Fitter::runs_at_full_speed(uint32_t context, uint32_t rows) const {
  const LoadOptions common = options(context, rows);
  const Cuts cuts = divide(common);
  for (size_t i = 0; i < devices_.size(); ++i) {
    const MemoryNeed wanted = need_on(i, cuts[i], cuts[i + 1], common);
    if (wanted.total() + wanted.for_speed + tower_on(i) > devices_[i].budget.usable) return false;
  }
  return true;
}

std::optional<uint64_t> Fitter::spare_beside_experts(LoadOptions options) const {
  options = with_all_experts(std::move(options));
  const std::optional<Cuts> cuts = division_.fill(has_room(options, false));
  return cuts ? std::optional(budget().usable - need_with(*cuts, options).total()) : std::nullopt;
}

std::vector<DevicePlan> Fitter::finish(const LoadOptions& options) const {
  const Cuts cuts = divide(options);
  std::vector<DevicePlan> plans;
  for (size_t i = 0; i < devices_.size(); ++i) {
    DevicePlan& plan = plans.emplace_back(stage_on(i, cuts[i], cuts[i + 1]), options_on(i, cuts[i], options));
    if (plan.stage.empty()) continue;
    // A back end does not count state in RAM against its limit.
    if (devices_[i].shares_ram()) plan.options.memory_limit -= need_on(i, cuts[i], cuts[i + 1], options).host_state;
    plan.memory = report(i, plan.stage, plan.stage.options(plan.options));
  }
  return plans;
}

const Stage& Fitter::stage_on(size_t device, uint32_t first_cut, uint32_t last_cut) const {
  const Device& asked = devices_[device];
  const std::pair cuts(first_cut, last_cut);
  if (std::exchange(asked.cuts, cuts) != cuts) asked.stage = stage_between(plan_, first_cut, last_cut);
  return asked.stage;
}

LoadOptions Fitter::options_on(size_t device, uint32_t first_cut, LoadOptions options) const {
  options.chosen_variants = *devices_[device].chosen_variants;
  options.memory_limit = devices_[device].budget.usable;
  options.keeps_expanded_weights = !devices_[device].shares_ram();
  if (std::optional<uint32_t>& layers = options.offload.cpu_layers)
    *layers -= std::min(*layers, mixtures_between(plan_, first_cut_, first_cut));
  return options;
}

// Its `for_speed` is all that the device would like, whatever it has.
MemoryNeed Fitter::need_on(size_t device, uint32_t first_cut, uint32_t last_cut, const LoadOptions& options) const {
  const Stage& stage = stage_on(device, first_cut, last_cut);
  if (stage.empty()) return {};
  LoadOptions unlimited = stage.options(options_on(device, first_cut, options));
  unlimited.memory_limit = UINT64_MAX;
  MemoryNeed need = devices_[device].backend->memory_need(stage.plan, unlimited);
  if (devices_[device].shares_ram()) need.state += need.host_state;
  return need;
}

MemoryNeed Fitter::need_with(const Cuts& cuts, const LoadOptions& options) const {
  MemoryNeed sum;
  for (size_t i = 0; i < devices_.size(); ++i) {
    const MemoryNeed need = need_on(i, cuts[i], cuts[i + 1], options);
    sum.weights += need.weights;
    sum.state += need.state;
    sum.scratch += need.scratch;
    sum.within_limits = sum.within_limits && need.within_limits;
  }
  return sum;
}

LayerDivision::Holds Fitter::has_room(LoadOptions options, bool with_tower) const {
  return [this, options = std::move(options), with_tower](size_t device, uint32_t first_cut, uint32_t last_cut) {
    const MemoryNeed need = need_on(device, first_cut, last_cut, options);
    return need.within_limits && need.total() + (with_tower ? tower_on(device) : 0) <= devices_[device].budget.usable;
  };
}

// By speed if all experts stay on the devices. Otherwise by memory, so that each caches a like share of its experts.
Cuts Fitter::divide(const LoadOptions& options) const {
  if (devices_.size() == 1) return {first_cut_, kEndOfPlan};
  std::vector<double> speeds, sizes;
  for (const Device& device : devices_) {
    speeds.push_back(device.speed);
    sizes.push_back(std::max<double>(device.budget.usable, 1));
  }
  std::optional<Cuts> cuts = division_.balance(shares_by_speed(speeds), has_room(with_all_experts(options), true));
  if (!cuts) cuts = division_.balance(sizes, has_room(options, true));
  if (!cuts) cuts = division_.balance(sizes, [](size_t, uint32_t, uint32_t) { return true; });
  return *cuts;
}

MemoryReport Fitter::report(size_t device, const Stage& stage, const LoadOptions& options) const {
  const Backend& backend = *devices_[device].backend;
  const MemoryBudget& budget = devices_[device].budget;
  LoadOptions beside_tower = options;
  beside_tower.memory_limit -= tower_on(device);
  const MemoryNeed need = backend.memory_need(stage.plan, beside_tower);
  LoadOptions one_more = options;
  ++one_more.capacity.slots;
  const uint64_t recurrent = (backend.memory_need(stage.plan, one_more).state - need.state) * options.capacity.slots;
  return {.weights = need.weights,
          .kv = need.state - recurrent,
          .host_kv = need.host_state,
          .recurrent = recurrent,
          .scratch = need.scratch,
          .tower = tower_on(device),
          .for_speed = need.for_speed,
          .headroom = budget.allowed - budget.usable,
          .allowed = budget.allowed,
          .experts_need = need.uncached_experts,
          .experts_want =
              backend.device().kind == DeviceKind::IntegratedGpu ? need.uncached_experts : need.offloaded_experts};
}

}  // namespace ridge
