#include "tune/contest.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/error.h"
#include "base/setting.h"
#include "tune/race.h"

namespace ridge {
namespace {

// On a slow device, wider batches take long to time and gain nothing.
constexpr uint32_t kWideEnough = 512;
constexpr double kLongestRun = 0.25;

std::string kernel_names(std::span<const KernelTime> times, uint32_t op) {
  std::set<std::string> names;
  for (const KernelTime& time : times) {
    if (time.op == op) names.insert(time.kernel);
  }
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : " ") + name;
  return text;
}

}  // namespace

Contest::Contest(Backend& backend, const Plan& model, const LoadOptions& options, bool spare_memory,
                 const Entrants& entrants, const SearchEffort& effort)
    : backend_(backend),
      op_(op_name(model.ops[entrants.groups[0][0]])),
      effort_(effort),
      shortlist_(entrants.shortlist),
      trial_(model, entrants.groups, effort.depth),
      check_(make_check(trial_)) {
  for (const Group& group : entrants.groups) {
    ShapeResult& result = results_.emplace_back(ShapeResult{op_});
    for (const VariantInfo& variant : backend.variants(model.ops[group[0]])) {
      if (!is_eligible(variant, model, group[0], options.precision)) continue;
      const bool banned = entrants.fatal.contains(op_ + "=" + variant.name);
      result.variants.push_back({.name = variant.name, .fault = banned ? "crashed or hung" : ""});
      if (!shortlist_.empty() && !shortlist_.contains(variant.name)) continue;
      if (banned || std::ranges::count(rivals_, variant.name, &VariantInfo::name) > 0) continue;
      rivals_.push_back(variant);
      rehearsals_.push_back(
          {&trial_.plan(),
           {{}, options.precision, {{op_, variant.name}}, spare_memory ? UINT64_MAX : 0, {}, {.cpu_layers = 0}}});
    }
  }
  // Offloaded experts take such chunks, and only in those do their tallest tiles fill.
  if (std::holds_alternative<Mixture>(model.ops[entrants.groups[0][0]]) && effort.widest_for_experts > 0)
    effort_.widths.push_back(effort.widest_for_experts);
  fit_widths(options.memory_limit, spare_memory);
  for (size_t rival = 0; rival < rivals_.size(); ++rival) {
    std::vector<Batch>& batches = rehearsals_[rival].batches;
    if (shortlist_.empty()) batches = check_->first_batches();
    for (const uint32_t rows : effort_.widths) {
      if (runs_at(rival, rows)) batches.push_back(trial_.batch(rows));
    }
  }
}

bool Contest::runs_at(size_t rival, uint32_t rows) const {
  return shortlist_.empty() || shortlist_.at(rivals_[rival].name).contains(rows);
}

bool Contest::shortlist_has_fault() const {
  return std::ranges::any_of(results_, [&](const ShapeResult& result) {
    return std::ranges::any_of(result.variants, [&](const VariantResult& variant) {
      return !variant.fault.empty() && shortlist_.contains(variant.name);
    });
  });
}

void Contest::fit_widths(uint64_t memory_limit, bool spare_memory) {
  for (;; effort_.widths.pop_back()) {
    uint64_t most = 0;
    bool within_limits = true;
    for (Rehearsal& rehearsal : rehearsals_) {
      rehearsal.options.capacity = trial_.capacity(std::max(effort_.widths.back(), kWidestCheck));
      const MemoryNeed need = backend_.memory_need(trial_.plan(), rehearsal.options);
      most = std::max(
          most, spare_memory ? backend_.instruments()->memory_wanted(trial_.plan(), rehearsal.options) : need.total());
      within_limits = within_limits && need.within_limits;
    }
    // Rivals do not share all their scratch.
    const bool fits = within_limits && most + most / 4 <= memory_limit;
    if (fits || effort_.widths.size() == 1 || effort_.widths.back() <= kWidestCheck) return;
  }
}

std::string Contest::label(size_t rival) const { return op_ + "=" + rivals_[rival].name; }

void Contest::disqualify(size_t rival, const std::string& fault) {
  for (size_t group = 0; group < results_.size(); ++group) {
    if (VariantResult* result = entry(rival, group)) result->fault = fault;
  }
}

VariantResult* Contest::entry(size_t rival, size_t group) {
  std::vector<VariantResult>& variants = results_[group].variants;
  const auto found = std::ranges::find(variants, rivals_[rival].name, &VariantResult::name);
  return found != variants.end() && found->fault.empty() ? &*found : nullptr;
}

std::vector<size_t> Contest::sound_rivals() {
  std::set<size_t> sound;
  for (size_t group = 0; group < results_.size(); ++group) {
    bool any = false;
    for (size_t rival = 0; rival < rivals_.size(); ++rival) {
      if (entry(rival, group) == nullptr) continue;
      sound.insert(rival);
      any = true;
    }
    if (any) continue;
    const VariantResult& first = results_[group].variants.at(0);
    throw Error("no variant of {} works on {} ({} {}); update the driver and run `ridge tune {}`, or use {} cpu", op_,
                backend_.device().name, first.name, first.fault, Setting::ResetTuning, Setting::Device);
  }
  return {sound.begin(), sound.end()};
}

std::vector<ShapeResult> Contest::run(Store& store, WarmUp& warm_up, const std::function<void(double)>& progress) {
  store_ = &store;
  if (shortlist_has_fault()) return {};
  load();
  if (shortlist_.empty()) {
    for (const size_t rival : sound_rivals()) {
      progress(0.2 * rival / rivals_.size());
      try_variant(rival, true, [&](Program& program) { passes(rival, check_->first_errors(program), ""); });
    }
  }
  warm(warm_up);
  while (!race_all_widths([&](double fraction) { progress(0.2 + 0.8 * fraction); }) && !shortlist_has_fault()) {
    for (ShapeResult& result : results_) result.choices.clear();
  }
  programs_.clear();
  return shortlist_has_fault() ? std::vector<ShapeResult>() : results_;
}

// With a batch that is compiled, and neither tiny nor huge. A wide one would run nothing of a trial that is all head.
void Contest::warm(WarmUp& warm_up) {
  const uint32_t rows = trial_.plan().trunk().empty() ? kMostTrialOutputs : kWidestCheck;
  const auto distance = [rows](const Batch& batch) { return std::abs(std::ssize(batch.tokens) - rows); };
  size_t runner = 0;
  const Batch* nearest = nullptr;
  for (const size_t rival : sound_rivals()) {
    for (const Batch& batch : rehearsals_[rival].batches) {
      if (nearest == nullptr || distance(batch) < distance(*nearest))
        std::tie(runner, nearest) = std::pair(rival, &batch);
    }
  }
  try_variant(runner, false, [&](Program& program) {
    trial_.write_state(program, rehearsals_[runner].options.capacity.rows);
    warm_up.settle([&] { return backend_.instruments()->clock([&] { program.run(*nearest); }).kernels; });
  });
}

void Contest::load() {
  const std::vector<size_t> sound = sound_rivals();
  std::vector<LoadOptions> options(sound.size());
  std::ranges::transform(sound, options.begin(), [&](size_t rival) { return rehearsals_[rival].options; });
  std::vector<std::unique_ptr<Program>> loaded = backend_.instruments()->load_rivals(trial_.plan(), options);
  trial_.write_inputs(*loaded[0], options[0].capacity.rows);
  programs_.resize(rivals_.size());
  for (size_t i = 0; i < sound.size(); ++i) programs_[sound[i]] = std::move(loaded[i]);
}

// A lost device leaves the journal as a crash does. Running out of memory is not the variant's doing.
void Contest::try_variant(size_t rival, bool first_time, const std::function<void(Program&)>& work) {
  store_->begin(label(rival), first_time);
  try {
    work(*programs_[rival]);
  } catch (const InputError&) {
    store_->end();
    throw;
  } catch (const OutOfMemory&) {
    store_->end();
    throw;
  } catch (const Error& error) {
    throw Error("{}, while trying {}; start again, and if it fails there twice Ridge goes on without it",
                error.message(), label(rival));
  }
  store_->end();
}

bool Contest::passes(size_t rival, const std::vector<double>& errors, std::string_view where) {
  bool passed = true;
  for (size_t group = 0; group < errors.size(); ++group) {
    VariantResult* result = entry(rival, group);
    if (result == nullptr || errors[group] <= check_->tolerance(rivals_[rival].precision)) continue;
    result->fault = std::isfinite(errors[group]) ? format_text("is off by {:.2g}%{}", 100 * errors[group], where)
                                                 : format_text("gives results that are not finite{}", where);
    passed = false;
  }
  return passed;
}

std::vector<double> Contest::time(size_t rival, const Batch& batch) {
  std::vector<KernelTime> times;
  try_variant(rival, false, [&](Program& program) { times = program.run_timed(batch); });
  std::vector<double> seconds = trial_.group_seconds(times);
  for (size_t group = 0; group < seconds.size(); ++group) {
    VariantResult* result = entry(rival, group);
    if (result == nullptr) seconds[group] = 0;
    if (result != nullptr && result->kernels.empty()) result->kernels = kernel_names(times, trial_.members(group)[0]);
  }
  return seconds;
}

bool Contest::race_all_widths(const std::function<void(double)>& progress) {
  std::vector<size_t> rivals = sound_rivals();
  for (size_t i = 0; i < effort_.widths.size(); ++i) {
    const uint32_t rows = effort_.widths[i];
    progress(static_cast<double>(i) / effort_.widths.size());
    std::vector<size_t> field = rivals;
    std::erase_if(field, [&](size_t rival) { return !runs_at(rival, rows); });
    if (!race(field, rows)) return false;
    if (shortlist_.empty()) std::erase_if(rivals, [&](size_t rival) { return is_hopeless(rival, rows); });
    double seconds = 0;
    for (const ShapeResult& result : results_) seconds += result.chosen_seconds(result.choices.back());
    if (rows >= kWideEnough && seconds > kLongestRun) break;
  }
  return true;
}

bool Contest::race(const std::vector<size_t>& rivals, uint32_t rows) {
  const Batch batch = trial_.batch(rows);
  Race race(rivals, [&](size_t rival) { return time(rival, batch); });
  race.run(effort_.most_rounds, effort_.seconds_per_width);

  std::set<size_t> winners;
  for (size_t group = 0; group < results_.size(); ++group) {
    std::vector<VariantChoice>& choices = results_[group].choices;
    std::optional<size_t> favourite;
    for (const size_t rival : rivals) {
      if (const double seconds = race.seconds(rival, group); seconds > 0) entry(rival, group)->seconds[rows] = seconds;
      if (!choices.empty() && choices.back().variant == rivals_[rival].name) favourite = rival;
    }
    if (const std::optional<size_t> winner = race.winner(group, favourite)) {
      choices.push_back({rows, rivals_[*winner].name});
      winners.insert(*winner);
    }
  }
  bool correct = true;
  for (const size_t rival : winners) {
    try_variant(rival, false, [&](Program& program) {
      correct = passes(rival, check_->errors_at(program, rows), format_text(" at a width of {}", rows)) && correct;
    });
  }
  return correct;
}

// No time grows faster than the width, so a variant that is far behind, and whose time already grows with it, is out.
bool Contest::is_hopeless(size_t rival, uint32_t rows) {
  for (size_t group = 0; group < results_.size(); ++group) {
    const VariantResult* result = entry(rival, group);
    if (result == nullptr || !result->seconds.contains(rows)) continue;
    const auto above_half = result->seconds.upper_bound(rows / 2);
    if (above_half == result->seconds.begin()) return false;
    const auto [earlier_rows, earlier_seconds] = *std::prev(above_half);
    // Until a batch meets nearly every expert, the time of any variant grows with the weights that it reads.
    const Op& op = trial_.plan().ops[trial_.members(group)[0]];
    if (weight_work(op, rows).bytes > 1.2 * weight_work(op, earlier_rows).bytes) return false;
    const double seconds = result->seconds.at(rows);
    const bool saturated = seconds / earlier_seconds > 0.8 * rows / earlier_rows;
    if (!saturated || seconds < 2.5 * results_[group].chosen_seconds(results_[group].choices.back())) return false;
  }
  return true;
}

}  // namespace ridge
