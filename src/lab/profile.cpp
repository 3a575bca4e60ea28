#include "lab/profile.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/text_format.h"
#include "measure/samples.h"
#include "measure/stopwatch.h"

namespace ridge {
namespace {

struct Group {
  ProfileRow row;
  std::set<uint32_t> ops;
  std::vector<double> seconds;  // of each run
};

void add_rates(const Plan& plan, uint32_t width, Group& group) {
  double bytes = 0;
  double operations = 0;
  for (const uint32_t index : group.ops) {
    const WeightWork work = weight_work(plan.ops[index], index < plan.trunk().size() ? width : 1);
    bytes += work.bytes;
    operations += work.operations;
  }
  group.row.gigabytes_per_second = 1e-9 * bytes / group.row.seconds;
  group.row.teraops_per_second = 1e-12 * operations / group.row.seconds;
}

class Profiler {
 public:
  Profiler(Backend& backend, Engine& engine, const SamplingSettings& sampling, const ShowProgress& show)
      : instruments_(backend.instruments()),
        engine_(engine),
        filler_(engine, show),
        sampler_(sampling, engine.vocabulary_size()) {
    if (instruments_ == nullptr) return;
    ceilings_ = measure_ceilings(*instruments_);
    for (const Op& op : engine.plan().ops) {
      for (const VariantInfo& variant : backend.variants(op)) {
        if (variant.precision == Precision::Fast) int8_variants_.insert(variant.name);
      }
    }
  }

  Profile run(const ProfileStep& step, uint32_t depth, double share_finished);

 private:
  std::vector<KernelTime> time_kernels(const Feed& feed);
  void add_share(ProfileRow& row) const;

  Instruments* instruments_;
  Engine& engine_;
  Filler filler_;
  Sampler sampler_;
  WarmUp warm_up_;
  Ceilings ceilings_;
  std::set<std::string> int8_variants_;
};

Profile Profiler::run(const ProfileStep& step, uint32_t depth, double share_finished) {
  filler_.begin_test(format_text("width {}", step.width), depth, share_finished);
  std::vector<uint32_t> tokens;
  // New tokens each time, or a cache of experts would learn them.
  const auto fresh_feed = [&] {
    tokens = filler_.tokens(step.width);
    return Feed{filler_.at_depth(depth), tokens, {sampler_.request(step.width - 1)}};
  };
  const auto usual_step = [&] {
    const Feed feed = fresh_feed();
    const Stopwatch stopwatch;
    engine_.step(feed);
    return stopwatch.seconds();
  };
  Profile profile{.width = step.width, .depth = depth, .timestamp_seconds = ceilings_.timestamp_seconds};
  profile.step_seconds = median(warm_up_.take_samples(step.repetitions, usual_step));

  // The two ways of running take turns, so that a change of clock meets both.
  std::vector<std::vector<KernelTime>> runs;
  std::vector<double> kernel_seconds;
  std::vector<double> copy_seconds;
  std::vector<double> cpu_seconds;
  if (instruments_ != nullptr) time_kernels(fresh_feed());
  const std::optional<OffloadReport> before = engine_.offload();
  for (uint32_t run = 0; run < step.repetitions; ++run) {
    runs.push_back(time_kernels(fresh_feed()));
    if (instruments_ == nullptr) continue;
    const DeviceTime time = instruments_->clock([&, feed = fresh_feed()] { engine_.step(feed); });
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

std::vector<KernelTime> Profiler::time_kernels(const Feed& feed) {
  std::vector<KernelTime> times = engine_.step_timed(feed);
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
  const uint32_t widest = std::max(std::ranges::max(settings.prompts), 1U);
  const uint32_t deepest = std::ranges::max(settings.depths);
  require_room(subject.load, subject.model, "the deepest step", deepest + widest);
  // Filling a depth one token at a time would take long.
  const uint32_t rows = std::max(widest, std::min(deepest, default_rows(DeviceKind::Cpu)));
  return {.context = {deepest + widest, true}, .rows = {rows, true}, .snapshots = deepest > 0 ? 1U : 0U};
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
                             const ShowProgress& show) {
  Profiler profiler(backend, engine, sampling, show);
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
  for (const uint32_t count : settings_.generations) {
    if (count > 0) steps.push_back({1, count});
  }
  Engine& engine = placement_.load();  // it may replace the back end
  return profile(placement_.backend(), engine, steps, settings_.depths, sampling_settings(placement_.model(), sampling),
                 show);
}

}  // namespace ridge
