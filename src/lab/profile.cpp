#include "lab/profile.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <tuple>

#include "base/text_format.h"
#include "engine/block_drafts.h"
#include "measure/samples.h"
#include "measure/stopwatch.h"

namespace ridge {
namespace {

struct Group {
  ProfileRow row;
  std::set<uint32_t> ops;
  std::vector<double> seconds;  // of each run
};

WeightWork work_in_step(const Plan& plan, uint32_t op, uint32_t width) {
  const BlockDraft& block = plan.block;
  const WeightWork once = weight_work(plan.ops[op], op < plan.trunk().size() || block.drafts_with(op) ? width : 1);
  if (block.chain == 0 || op < block.chain || op >= block.end) return once;
  const WeightWork again = weight_work(plan.ops[op], 1);
  const uint32_t times = block.most_drafts() - 1;
  return {once.bytes + times * again.bytes, once.operations + times * again.operations};
}

void add_rates(const Plan& plan, uint32_t width, Group& group) {
  double bytes = 0;
  double operations = 0;
  for (const uint32_t index : group.ops) {
    const WeightWork work = work_in_step(plan, index, width);
    bytes += work.bytes;
    operations += work.operations;
  }
  group.row.gigabytes_per_second = 1e-9 * bytes / group.row.seconds;
  group.row.teraops_per_second = 1e-12 * operations / group.row.seconds;
}

DeviceTime clock_all(Instruments& device, std::span<Instruments* const> others, const std::function<void()>& work) {
  if (others.empty()) return device.clock(work);
  DeviceTime rest;
  const DeviceTime own = device.clock([&] { rest = clock_all(*others[0], others.subspan(1), work); });
  return {own.kernels + rest.kernels, own.copies + rest.copies, own.cpu + rest.cpu};
}

class Profiler {
 public:
  Profiler(Backend& backend, Engine& engine, const SamplingSettings& sampling, const ShowProgress& show,
           std::span<Instruments* const> earlier_gpus)
      : instruments_(backend.instruments()),
        earlier_gpus_(earlier_gpus),
        engine_(engine),
        filler_(engine, show),
        sampler_(sampling, engine.vocabulary_size()) {
    if (instruments_ == nullptr) return;
    ceilings_ = measure_ceilings(*instruments_);
    for (const Op& op : engine.plan().ops) {
      for (const VariantInfo& variant : backend.variants(op)) {
        if (variant.precision != Precision::Exact) int8_variants_.insert(variant.name);
      }
    }
  }

  Profile run(const ProfileStep& step, uint32_t depth, double share_finished);

 private:
  // A step that is ready to be run in one of two ways.
  struct Work {
    std::function<void()> run;
    std::function<std::vector<KernelTime>()> run_timed;
  };

  Work fresh_work(const ProfileStep& step, uint32_t depth);
  std::vector<KernelTime> time_kernels(const Work& work) const;
  void add_share(ProfileRow& row) const;

  Instruments* instruments_;
  std::span<Instruments* const> earlier_gpus_;
  Engine& engine_;
  Filler filler_;
  Sampler sampler_;
  std::vector<uint32_t> tokens_;  // of the latest work
  WarmUp warm_up_;
  Ceilings ceilings_;
  std::set<std::string> int8_variants_;
};

Profile Profiler::run(const ProfileStep& step, uint32_t depth, double share_finished) {
  filler_.begin_test(step.is_block ? "a block" : format_text("width {}", step.width), depth, share_finished);
  const auto usual_step = [&] {
    const Work work = fresh_work(step, depth);
    const Stopwatch stopwatch;
    work.run();
    return stopwatch.seconds();
  };
  Profile profile{
      .width = step.width, .is_block = step.is_block, .depth = depth, .timestamp_seconds = ceilings_.timestamp_seconds};
  profile.step_seconds = median(warm_up_.take_samples(step.repetitions, usual_step));

  // The two ways of running take turns, so that a change of clock meets both.
  std::vector<std::vector<KernelTime>> runs;
  std::vector<double> kernel_seconds;
  std::vector<double> copy_seconds;
  std::vector<double> cpu_seconds;
  if (instruments_ != nullptr) time_kernels(fresh_work(step, depth));
  const std::optional<OffloadReport> before = engine_.offload();
  for (uint32_t run = 0; run < step.repetitions; ++run) {
    runs.push_back(time_kernels(fresh_work(step, depth)));
    if (instruments_ == nullptr) continue;
    const DeviceTime time = clock_all(*instruments_, earlier_gpus_, fresh_work(step, depth).run);
    kernel_seconds.push_back(time.kernels);
    copy_seconds.push_back(time.copies);
    cpu_seconds.push_back(time.cpu);
  }
  if (instruments_ != nullptr) {
    profile.copy_seconds = median(copy_seconds);
    profile.cpu_seconds = median(cpu_seconds);
    profile.device_seconds = median(kernel_seconds) + profile.copy_seconds + profile.cpu_seconds;
    profile.offload = traffic_between(before, engine_.offload(), 2.0 * step.repetitions);
  }
  profile.rows = sum_kernels(engine_.plan(), step.width, runs);
  for (ProfileRow& row : profile.rows) {
    profile.kernel_seconds += row.seconds;
    add_share(row);
  }
  profile.timeline = std::move(runs.back());
  return profile;
}

// New tokens each time, or a cache of experts would learn them.
Profiler::Work Profiler::fresh_work(const ProfileStep& step, uint32_t depth) {
  tokens_ = filler_.tokens(step.width);
  if (step.is_block) {
    const uint32_t drafts = engine_.plan().block.most_drafts();
    const BlockRequest request{filler_.at_depth(depth), tokens_[0], sampler_.draft_request(drafts)};
    return {[this, request, drafts] { draft_blocks(engine_, {&request, 1}, drafts); },
            [this, request] { return time_block(engine_, request); }};
  }
  const Feed feed{filler_.at_depth(depth), tokens_, {sampler_.request(step.width - 1)}};
  return {[this, feed] { engine_.step(feed); }, [this, feed] { return engine_.step_timed(feed); }};
}

std::vector<KernelTime> Profiler::time_kernels(const Work& work) const {
  std::vector<KernelTime> times = work.run_timed();
  for (KernelTime& time : times) time.seconds -= std::min(ceilings_.timestamp_seconds, time.seconds / 2);
  return times;
}

void Profiler::add_share(ProfileRow& row) const {
  if (instruments_ == nullptr || !row.gigabytes_per_second) return;
  const double operations = int8_variants_.contains(row.variant) ? ceilings_.int8_operations_per_second
                                                                 : ceilings_.float_operations_per_second;
  row.share_of_ceiling = std::max(1e9 * *row.gigabytes_per_second / ceilings_.bytes_per_second,
                                  1e12 * *row.teraops_per_second / operations);
}

Workload workload_for(const Subject& subject, const ProfileSettings& settings) {
  const uint32_t block = subject.model.plan.block.size;
  const uint32_t widest = std::max({std::ranges::max(settings.prompts), block, 1U});
  const uint32_t deepest = std::ranges::max(settings.depths);
  require_room(subject.load, subject.model, "the deepest step", deepest + widest);
  // Filling a depth one token at a time would take long.
  const uint32_t rows = std::max(widest, std::min(deepest, default_rows(DeviceKind::Cpu)));
  return {.context = {deepest + widest, true},
          .rows = {rows, true},
          .snapshots = deepest > 0 ? 1U : 0U,
          .verified_rows = block};
}

}  // namespace

std::vector<ProfileRow> sum_kernels(const Plan& plan, uint32_t width, std::span<const std::vector<KernelTime>> runs) {
  std::vector<Group> groups;
  std::map<std::tuple<std::string_view, std::string, std::string, std::string>, size_t> places;
  for (size_t run = 0; run < runs.size(); ++run) {
    for (const KernelTime& time : runs[run]) {
      const Op& op = plan.ops[time.op];
      const auto [place, is_new] =
          places.try_emplace({op_name(op), op_shape(op), time.variant, time.kernel}, groups.size());
      if (is_new) {
        groups.push_back({.row = {std::string(op_name(op)), op_shape(op), time.variant, time.kernel},
                          .seconds = std::vector<double>(runs.size())});
      }
      Group& group = groups[place->second];
      group.seconds[run] += time.seconds;
      group.ops.insert(time.op);
      if (run == 0) ++group.row.count;
    }
  }
  for (Group& group : groups) group.row.seconds = median(group.seconds);
  std::ranges::sort(groups, std::greater(), [](const Group& group) { return group.row.seconds; });

  std::vector<ProfileRow> rows;
  std::set<std::pair<std::string, std::string>> rated;
  for (Group& group : groups) {
    const ProfileRow& row = group.row;
    if ((row.op == "project" || row.kernel.starts_with("expert")) && row.seconds > 0 &&
        rated.emplace(row.shape, row.variant).second) {
      add_rates(plan, width, group);
    }
    rows.push_back(row);
  }
  return rows;
}

std::vector<Profile> profile(Backend& backend, Engine& engine, std::span<const ProfileStep> steps,
                             std::span<const uint32_t> depths, const SamplingSettings& sampling,
                             const ShowProgress& show, std::span<Instruments* const> earlier_gpus) {
  Profiler profiler(backend, engine, sampling, show, earlier_gpus);
  const double tests = depths.size() * steps.size();
  std::vector<Profile> profiles;
  for (const uint32_t depth : depths) {
    for (const ProfileStep& step : steps) profiles.push_back(profiler.run(step, depth, profiles.size() / tests));
  }
  return profiles;
}

ModelProfiler::ModelProfiler(const Subject& subject, const ProfileSettings& settings)
    : settings_(settings), placement_(subject.model, subject.load, workload_for(subject, settings), subject.observer) {}

std::vector<Profile> ModelProfiler::run(const SamplingChoices& sampling, const ShowProgress& show) {
  std::vector<ProfileStep> steps;
  for (const uint32_t width : settings_.prompts) {
    if (width > 0) steps.push_back({width, settings_.repetitions});
  }
  const BlockDraft& block = placement_.plan().block;
  for (const uint32_t count : settings_.generations) {
    if (count == 0) continue;
    steps.push_back({1, count});
    if (!block.empty()) steps.push_back({block.size, count, true});
  }
  Engine& engine = placement_.load();  // it may replace the back end
  std::vector<Instruments*> earlier_gpus;
  for (const GroupMember& member : placement_.devices()) earlier_gpus.push_back(member.backend->instruments());
  earlier_gpus.pop_back();
  return profile(placement_.backend(), engine, steps, settings_.depths, sampling_settings(placement_.model(), sampling),
                 show, earlier_gpus);
}

}  // namespace ridge
