#include "tune/variant_search.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/error.h"
#include "base/setting.h"
#include "tune/benchmark.h"

namespace ridge {
namespace {

// On a slow device, larger batches take long to time and gain nothing.
constexpr uint32_t kLargeEnough = 512;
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

// Whether its time grows nearly as fast as the batch size. A slow variant is timed only once at each size, and one
// disturbed run looks like growth, so that must hold over two doublings.
bool is_saturated(const VariantResult& result, const Op& op, uint32_t rows) {
  for (int doubling = 0; doubling < 2; ++doubling) {
    const auto above_half = result.seconds.upper_bound(rows / 2);
    if (above_half == result.seconds.begin()) return false;
    const auto [earlier_rows, earlier_seconds] = *std::prev(above_half);
    // Until a batch uses nearly every expert, each variant's time grows with the weights that it reads.
    if (weight_work(op, rows).bytes > 1.2 * weight_work(op, earlier_rows).bytes) return false;
    if (result.seconds.at(rows) / earlier_seconds <= 0.8 * rows / earlier_rows) return false;
    rows = earlier_rows;
  }
  return true;
}

}  // namespace

VariantSearch::VariantSearch(Backend& backend, const Plan& model, const LoadOptions& options, const SearchSpace& space,
                             const SearchEffort& effort)
    : backend_(backend),
      op_(op_name(model.ops[space.groups[0][0]])),
      effort_(effort),
      shortlist_(space.shortlist),
      trial_(model, space.groups, effort.depth),
      check_(make_check(trial_)) {
  for (const Group& group : space.groups) {
    ShapeResult& result = results_.emplace_back(ShapeResult{.op = op_});
    for (const VariantInfo& variant : backend.variants(model.ops[group[0]])) {
      if (!is_eligible(variant, model, group[0], options.precision)) continue;
      const bool banned = space.banned.contains(op_ + "=" + variant.name);
      result.variants.push_back({.name = variant.name, .fault = banned ? "crashed or hung" : ""});
      if (!shortlist_.empty() && !shortlist_.contains(variant.name)) continue;
      if (banned || std::ranges::count(candidates_, variant.name, &VariantInfo::name) > 0) continue;
      candidates_.push_back(variant);
      requests_.push_back({.plan = &trial_.plan(),
                           .options = {.precision = options.precision,
                                       .forced_variants = {{op_, variant.name}},
                                       .memory_limit = space.spare_memory ? UINT64_MAX : 0,
                                       .offload = {.cpu_layers = 0}}});
    }
  }
  // Prefill with offloaded experts uses batches this large, and smaller ones would not fill the largest tiles.
  if (std::holds_alternative<Mixture>(model.ops[space.groups[0][0]]) && effort.largest_expert_batch > 0)
    effort_.batch_sizes.push_back(effort.largest_expert_batch);
  drop_batch_sizes_that_do_not_fit(options.memory_limit, space.spare_memory);
  for (size_t candidate = 0; candidate < candidates_.size(); ++candidate) {
    std::vector<Batch>& batches = requests_[candidate].batches;
    if (shortlist_.empty()) batches = check_->first_batches();
    for (const uint32_t rows : effort_.batch_sizes) {
      if (runs_at(candidate, rows)) batches.push_back(trial_.batch(rows));
    }
  }
}

bool VariantSearch::runs_at(size_t candidate, uint32_t rows) const {
  return shortlist_.empty() || shortlist_.at(candidates_[candidate].name).contains(rows);
}

bool VariantSearch::shortlist_has_fault() const {
  return std::ranges::any_of(results_, [&](const ShapeResult& result) {
    return std::ranges::any_of(result.variants, [&](const VariantResult& variant) {
      return !variant.fault.empty() && shortlist_.contains(variant.name);
    });
  });
}

void VariantSearch::drop_batch_sizes_that_do_not_fit(uint64_t memory_limit, bool spare_memory) {
  for (;; effort_.batch_sizes.pop_back()) {
    uint64_t most = 0;
    bool within_limits = true;
    for (CompileRequest& request : requests_) {
      request.options.capacity = trial_.capacity(std::max(effort_.batch_sizes.back(), kLargestCheckedBatch));
      const MemoryNeed need = backend_.memory_need(trial_.plan(), request.options);
      most = std::max(
          most, spare_memory ? backend_.instruments()->memory_wanted(trial_.plan(), request.options) : need.total());
      within_limits = within_limits && need.within_limits;
    }
    // The margin is for scratch memory that the candidates do not share.
    const bool fits = within_limits && most + most / 4 <= memory_limit;
    if (fits || effort_.batch_sizes.size() == 1 || effort_.batch_sizes.back() <= kLargestCheckedBatch) return;
  }
}

std::string VariantSearch::label(size_t candidate) const { return op_ + "=" + candidates_[candidate].name; }

void VariantSearch::reject(size_t candidate, const std::string& fault) {
  for (size_t group = 0; group < results_.size(); ++group) {
    if (VariantResult* result = result_of(candidate, group)) result->fault = fault;
  }
}

VariantResult* VariantSearch::result_of(size_t candidate, size_t group) {
  std::vector<VariantResult>& variants = results_[group].variants;
  const auto found = std::ranges::find(variants, candidates_[candidate].name, &VariantResult::name);
  return found != variants.end() && found->fault.empty() ? &*found : nullptr;
}

std::vector<size_t> VariantSearch::usable_candidates() {
  std::set<size_t> usable;
  for (size_t group = 0; group < results_.size(); ++group) {
    bool any = false;
    for (size_t candidate = 0; candidate < candidates_.size(); ++candidate) {
      if (result_of(candidate, group) == nullptr) continue;
      usable.insert(candidate);
      any = true;
    }
    if (any) continue;
    const VariantResult& first = results_[group].variants.at(0);
    throw Error("no variant of {} works on {} ({} {}); update the driver and run `ridge tune {}`, or use {} cpu", op_,
                backend_.device().name, first.name, first.fault, Setting::ResetTuning, Setting::Device);
  }
  return {usable.begin(), usable.end()};
}

std::vector<ShapeResult> VariantSearch::run(Store& store, WarmUp& warm_up,
                                            const std::function<void(double)>& progress) {
  store_ = &store;
  if (shortlist_has_fault()) return {};
  load();
  if (shortlist_.empty()) {
    for (const size_t candidate : usable_candidates()) {
      progress(0.2 * candidate / candidates_.size());
      run_journaled(candidate, true, [&](Program& program) { passes(candidate, check_->first_errors(program), ""); });
    }
  }
  warm(warm_up);
  while (!choose_all([&](double fraction) { progress(0.2 + 0.8 * fraction); }) && !shortlist_has_fault()) {
    for (ShapeResult& result : results_) result.choices.clear();
  }
  programs_.clear();
  return shortlist_has_fault() ? std::vector<ShapeResult>() : results_;
}

// Warms up with a batch of medium size whose kernels are already compiled. A trial that holds only the model's head
// needs a smaller one, because larger batches skip the head.
void VariantSearch::warm(WarmUp& warm_up) {
  const uint32_t rows = trial_.plan().trunk().empty() ? kMostTrialOutputs : kLargestCheckedBatch;
  const auto distance = [rows](const Batch& batch) { return std::abs(std::ssize(batch.tokens) - rows); };
  size_t warming = 0;
  const Batch* nearest = nullptr;
  for (const size_t candidate : usable_candidates()) {
    for (const Batch& batch : requests_[candidate].batches) {
      if (nearest == nullptr || distance(batch) < distance(*nearest))
        std::tie(warming, nearest) = std::pair(candidate, &batch);
    }
  }
  run_journaled(warming, false, [&](Program& program) {
    trial_.write_state(program, requests_[warming].options.capacity.rows);
    warm_up.settle([&] { return backend_.instruments()->clock([&] { program.run(*nearest); }).kernels; });
  });
}

void VariantSearch::load() {
  const std::vector<size_t> usable = usable_candidates();
  std::vector<LoadOptions> options(usable.size());
  std::ranges::transform(usable, options.begin(), [&](size_t candidate) { return requests_[candidate].options; });
  std::vector<std::unique_ptr<Program>> loaded = backend_.instruments()->load_candidates(trial_.plan(), options);
  trial_.write_inputs(*loaded[0], options[0].capacity.rows);
  programs_.resize(candidates_.size());
  for (size_t i = 0; i < usable.size(); ++i) programs_[usable[i]] = std::move(loaded[i]);
}

// A lost device leaves the variant in the journal, as a crash does. Running out of memory is not the variant's fault.
void VariantSearch::run_journaled(size_t candidate, bool first_time, const std::function<void(Program&)>& work) {
  store_->journal_variant(label(candidate), first_time);
  try {
    work(*programs_[candidate]);
  } catch (const InputError&) {
    store_->journal_variant({});
    throw;
  } catch (const OutOfMemory&) {
    store_->journal_variant({});
    throw;
  } catch (const Error& error) {
    throw Error("{}, while trying {}; start again, and if it fails there twice Ridge goes on without it",
                error.message(), label(candidate));
  }
  store_->journal_variant({});
}

bool VariantSearch::passes(size_t candidate, const std::vector<double>& errors, std::string_view where) {
  bool passed = true;
  for (size_t group = 0; group < errors.size(); ++group) {
    VariantResult* result = result_of(candidate, group);
    if (result == nullptr || errors[group] <= check_->tolerance(candidates_[candidate].precision)) continue;
    result->fault = std::isfinite(errors[group]) ? format_text("is off by {:.2g}%{}", 100 * errors[group], where)
                                                 : format_text("gives results that are not finite{}", where);
    passed = false;
  }
  return passed;
}

std::vector<double> VariantSearch::time(size_t candidate, const Batch& batch) {
  std::vector<KernelTime> times;
  run_journaled(candidate, false, [&](Program& program) { times = program.run_timed(batch); });
  std::vector<double> seconds = trial_.group_seconds(times);
  for (size_t group = 0; group < seconds.size(); ++group) {
    VariantResult* result = result_of(candidate, group);
    if (result == nullptr) seconds[group] = 0;
    if (result != nullptr && result->kernels.empty()) result->kernels = kernel_names(times, trial_.members(group)[0]);
  }
  return seconds;
}

bool VariantSearch::choose_all(const std::function<void(double)>& progress) {
  std::vector<size_t> candidates = usable_candidates();
  for (size_t i = 0; i < effort_.batch_sizes.size(); ++i) {
    const uint32_t rows = effort_.batch_sizes[i];
    progress(static_cast<double>(i) / effort_.batch_sizes.size());
    std::vector<size_t> timed = candidates;
    std::erase_if(timed, [&](size_t candidate) { return !runs_at(candidate, rows); });
    const auto must_wait = [&](size_t candidate) { return rows < candidates_[candidate].least_rows; };
    if (!std::ranges::all_of(timed, must_wait)) std::erase_if(timed, must_wait);
    if (!choose_at(timed, rows)) return false;
    if (shortlist_.empty())
      std::erase_if(candidates,
                    [&](size_t candidate) { return !must_wait(candidate) && cannot_catch_up(candidate, rows); });
    double seconds = 0;
    for (const ShapeResult& result : results_) seconds += result.chosen_seconds(result.choices.back());
    if (rows >= kLargeEnough && seconds > kLongestRun) break;
  }
  return true;
}

bool VariantSearch::choose_at(const std::vector<size_t>& candidates, uint32_t rows) {
  const Batch batch = trial_.batch(rows);
  VariantBenchmark benchmark(candidates, [&](size_t candidate) { return time(candidate, batch); });
  benchmark.run(effort_.most_rounds, effort_.seconds_per_batch_size);

  std::set<size_t> chosen;
  for (size_t group = 0; group < results_.size(); ++group) {
    std::vector<VariantChoice>& choices = results_[group].choices;
    std::optional<size_t> previous;
    for (const size_t candidate : candidates) {
      if (const double seconds = benchmark.seconds(candidate, group); seconds > 0)
        result_of(candidate, group)->seconds[rows] = seconds;
      if (!choices.empty() && choices.back().variant == candidates_[candidate].name) previous = candidate;
    }
    if (const std::optional<size_t> fastest = benchmark.fastest(group, previous)) {
      choices.push_back({.most_rows = rows, .variant = candidates_[*fastest].name});
      chosen.insert(*fastest);
    }
  }
  bool correct = true;
  for (const size_t candidate : chosen) {
    run_journaled(candidate, false, [&](Program& program) {
      correct = passes(candidate, check_->errors_at(program, rows), format_text(" at batch size {}", rows)) && correct;
    });
  }
  return correct;
}

// No variant's time grows faster than the batch size. So one that is far behind, and whose own time already grows that
// fast, will stay behind at all larger sizes.
bool VariantSearch::cannot_catch_up(size_t candidate, uint32_t rows) {
  for (size_t group = 0; group < results_.size(); ++group) {
    const VariantResult* result = result_of(candidate, group);
    if (result == nullptr || !result->seconds.contains(rows)) continue;
    if (!is_saturated(*result, trial_.plan().ops[trial_.members(group)[0]], rows)) return false;
    if (result->seconds.at(rows) < 2.5 * results_[group].chosen_seconds(results_[group].choices.back())) return false;
  }
  return true;
}

}  // namespace ridge
