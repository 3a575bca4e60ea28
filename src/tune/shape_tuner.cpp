#include "tune/shape_tuner.h"

#include <algorithm>
#include <utility>

#include "measure/stopwatch.h"
#include "tune/concerns.h"

namespace ridge {
namespace {

constexpr std::chrono::milliseconds kProgressInterval{50};
constexpr double kClockDropSeconds = 1;  // a GPU that idles for longer may have lowered its clock
constexpr double kCompilingShare = 0.5;  // of a job's part of the progress bar

}  // namespace

// Other GPUs share their power and memory with the CPU, so compiling would disturb their times.
ShapeTuner::ShapeTuner(const TunedModel& model, const SearchEffort& effort, const TuningProgress& progress,
                       Store& store, Record& record)
    : model_(model),
      effort_(effort),
      progress_(progress),
      store_(store),
      record_(record),
      previous_(store.read_previous()),
      compiles_while_timing_(model.backend.device().kind == DeviceKind::DiscreteGpu && !record.compiler_has_crashed) {
  if (previous_) record_.previous_driver = previous_->driver;
}

// If an exception ends tuning, the compiler has not crashed.
ShapeTuner::~ShapeTuner() {
  jobs_.clear();
  store_.journal_compiling(Activity::Compiling::No);
}

void ShapeTuner::run(std::map<std::string_view, ShapeKeys> wanted) {
  progress_("preparing", 0);
  if (effort_.shortlist_length > 0 && wanted.contains("project"))
    represented_ = pick_representatives(model_.plan, model_.shapes, wanted["project"]);
  jobs_expected_ = wanted.size();
  // The representatives go first, so that their shortlists compile while the other ops are timed.
  ShapeKeys representatives;
  for (const auto& [key, others] : represented_) {
    representatives.push_back(key);
    jobs_expected_ += others.empty() ? 0 : 1;
  }
  if (!representatives.empty()) {
    start(representatives);
    wanted.erase("project");
  }
  for (const auto& [op, keys] : wanted) start(keys);
  finish_all();
  if (doubtful_.empty()) return;
  ++jobs_expected_;
  start(doubtful_);
  finish_all();
}

void ShapeTuner::start(const ShapeKeys& keys, const std::string& representative) {
  SearchSpace space{.spare_memory = model_.spare_memory, .banned = record_.fatal};
  for (const std::string& key : keys) space.groups.push_back(model_.shapes.at(key).group);
  if (!representative.empty()) {
    space.shortlist =
        make_shortlist(model_.plan, model_.shapes, record_.shapes.at(representative), keys, effort_.shortlist_length);
  }
  const auto build = [this, space] {
    return std::make_unique<VariantSearch>(model_.backend, model_.plan, model_.options, space, effort_);
  };
  Instruments* compiler = record_.compiler_has_crashed ? nullptr : model_.backend.instruments();
  store_.journal_compiling(Activity::Compiling::Many);
  jobs_.push_back(
      {.keys = keys, .representative = representative, .search = std::make_unique<PreparedSearch>(build, compiler)});
}

void ShapeTuner::finish_all() {
  for (; !jobs_.empty(); ++jobs_done_) {
    const Job job = take_ready_job();
    const bool has_results = run_search(job);
    for (const std::string& key : job.keys) {
      const auto others = represented_.find(key);
      if (others != represented_.end() && !others->second.empty()) start(others->second, key);
      if (job.representative.empty()) continue;
      if (!has_results || is_unexpectedly_slow(model_.plan, model_.shapes, record_, job.representative, key))
        doubtful_.push_back(key);
    }
  }
}

ShapeTuner::Job ShapeTuner::take_ready_job() {
  const auto is_ready = [](const Job& job) { return job.search->is_ready(); };
  for (const Stopwatch idle;;) {
    const auto busy = std::ranges::find_if_not(jobs_, is_ready);
    const auto ready = std::ranges::find_if(jobs_, is_ready);
    if (busy == jobs_.end() || (compiles_while_timing_ && ready != jobs_.end())) {
      Job job = std::move(*ready);
      jobs_.erase(ready);
      update_journal();
      if (idle.seconds() > kClockDropSeconds) warm_up_ = {};
      return job;
    }
    if (!busy->search->is_ready(kProgressInterval))
      report("compiling", kCompilingShare * busy->search->fraction_compiled());
  }
}

// After a crash of the driver's compiler, so that the journal names the cause of the next.
void ShapeTuner::compile_one_by_one(VariantSearch& search) {
  const size_t count = search.compile_requests().size();
  for (size_t candidate = 0; candidate < count; ++candidate) {
    report("compiling", kCompilingShare * candidate / count);
    store_.journal_compiling(Activity::Compiling::OneVariant);
    store_.journal_variant(search.label(candidate));
    compile_candidates(*model_.backend.instruments(), search, candidate, 1, [](double /*fraction*/) { return true; });
    store_.clear_journal();
  }
}

bool ShapeTuner::run_search(const Job& job) {
  VariantSearch& search = job.search->get();
  if (record_.compiler_has_crashed) compile_one_by_one(search);
  const std::string stage = "checking and timing " + job.keys[0].substr(0, job.keys[0].find(' '));
  std::vector<ShapeResult> results = search.run(store_, warm_up_, [&](double fraction) {
    update_journal();
    report(stage, kCompilingShare + (1 - kCompilingShare) * fraction);
  });
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& key = job.keys[i];
    if (previous_ && previous_->shapes.contains(key)) compare_with_previous(results[i], previous_->shapes.at(key));
    record_.shapes[key] = std::move(results[i]);
  }
  store_.write(record_);
  return !results.empty();
}

void ShapeTuner::update_journal() {
  const bool compiling = std::ranges::any_of(jobs_, [](const Job& job) { return !job.search->is_ready(); });
  store_.journal_compiling(compiling ? Activity::Compiling::Many : Activity::Compiling::No);
}

void ShapeTuner::report(std::string_view stage, double fraction_of_job) const {
  progress_(stage, (jobs_done_ + fraction_of_job) / jobs_expected_);
}

}  // namespace ridge
