#include "tune/tuner.h"

#include <algorithm>
#include <exception>
#include <list>
#include <utility>

#include "base/error.h"
#include "measure/stopwatch.h"
#include "tune/concerns.h"
#include "tune/copies.h"
#include "tune/queues.h"
#include "tune/shapes.h"

namespace ridge {
namespace {

using Keys = std::vector<std::string>;

// What the journal says while variants compile. The second is followed by a variant's label.
constexpr std::string_view kCompilingAll = "compiling";
constexpr std::string_view kCompilingOne = "compiling ";

// A stretch of the progress bar.
struct Stretch {
  double start = 0;
  double end = 1;

  double at(double fraction) const { return start + (end - start) * fraction; }
  Stretch part(double from, double to) const { return {at(from), at(to)}; }
};

class Tuner {
 public:
  Tuner(Backend& backend, const Plan& plan, const LoadOptions& options, const TuneSettings& settings)
      : backend_(backend),
        plan_(plan),
        options_(options),
        settings_(settings),
        device_(backend.instruments()->details()),
        spare_memory_(options.keeps_expanded_weights && has_spare_memory(backend, plan, options)),
        shapes_(find_shapes(backend, plan, options.precision, spare_memory_)),
        store_(settings.folder, device_),
        record_(store_.read()) {}

  void complete_record();
  Tuning outcome() const;

 private:
  // One contest.
  struct Task {
    Keys keys;
    Shortlist shortlist;
  };

  // By the name of the op.
  std::map<std::string_view, Keys> wanted_shapes(bool all) const;
  std::vector<Group> groups_of(const Keys& keys) const;
  bool lacks_queue() const { return !record_.queue && device_.has_compute_queue && settings_.open_graphics_queue; }
  bool compares_copies() const;
  void learn_from_death();
  void measure(std::map<std::string_view, Keys> wanted);
  // Returns false if a shortlist failed.
  bool hold(const std::vector<Task>& tasks, Stretch stretch);
  void compile(std::list<Contest>& contests, Stretch stretch);
  std::vector<std::string> compile(std::span<const Rehearsal> rehearsals, std::string_view activity, Stretch stretch);
  void choose_queue();
  void choose_copies();
  void save();

  Backend& backend_;
  const Plan& plan_;
  const LoadOptions& options_;
  const TuneSettings& settings_;
  DeviceDetails device_;
  bool spare_memory_;
  Shapes shapes_;
  Store store_;
  Record record_;
  bool saved_ = true;
};

std::map<std::string_view, Keys> Tuner::wanted_shapes(bool all) const {
  std::map<std::string_view, Keys> wanted;
  for (const auto& [key, shape] : shapes_) {
    const std::string_view op = op_name(plan_.ops[shape.group[0]]);
    if (!options_.forced_variants.contains(op) && (all || !covers(record_, key, shape))) wanted[op].push_back(key);
  }
  return wanted;
}

std::vector<Group> Tuner::groups_of(const Keys& keys) const {
  std::vector<Group> groups(keys.size());
  std::ranges::transform(keys, groups.begin(), [&](const std::string& key) { return shapes_.at(key).group; });
  return groups;
}

void Tuner::complete_record() {
  using enum TuneSettings::Scope;
  if (settings_.scope == Nothing) return;
  const bool again = settings_.scope != Missing;
  const auto lacks_copies = [&] { return (again || !record_.copies) && compares_copies(); };
  if (wanted_shapes(again).empty() && !lacks_copies() && store_.read_journal().empty()) return;

  // Another process may have done the work meanwhile.
  const bool writable = store_.lock([&] { settings_.progress("waiting for another Ridge to finish tuning", 0); });
  if (store_.is_damaged()) settings_.note("the tuning record is damaged, and will be replaced");
  record_ = store_.read();
  if (writable) learn_from_death();
  if (settings_.scope == Afresh) record_ = {device_.hardware, device_.driver, device_.kernels};
  if (again) record_.queue.reset();
  const std::map<std::string_view, Keys> wanted = wanted_shapes(again);
  if (wanted.empty() && !lacks_copies()) return;

  const Stopwatch stopwatch;
  settings_.note(format_text("tuning the kernels for {} and this model's shapes", backend_.device().name));
  measure(wanted);
  if (lacks_queue()) choose_queue();
  if (lacks_copies()) choose_copies();
  for (const Concern& concern : find_concerns(outcome().record)) {
    settings_.note(format_text("{} {}", concern.variant, concern.detail));
  }
  settings_.note(format_text("tuned in {:.1f} s{}", stopwatch.seconds(),
                             saved_ ? ""
                                    : ", but the cache cannot be written; point XDG_CACHE_HOME at a folder that "
                                      "can, or skip tuning with --no-tune"));
}

// One death proves nothing: a GPU that another program resets is lost in the same way, and a process may be killed.
void Tuner::learn_from_death() {
  const std::string activity = store_.read_journal();
  if (activity.empty()) return;
  const bool compiled_alone = activity.starts_with(kCompilingOne);
  const std::string variant = activity.substr(compiled_alone ? kCompilingOne.size() : 0);
  if (activity == kCompilingAll) {
    record_.compiler_has_crashed = true;
  } else if (compiled_alone || record_.suspects.erase(variant) > 0) {
    record_.fatal.insert(variant);
    settings_.note(format_text(
        "Ridge died twice while trying {}, and will do without it; `ridge tune --reset` tries it again", variant));
  } else {
    record_.suspects.insert(variant);
  }
  save();
  store_.end();
}

void Tuner::measure(std::map<std::string_view, Keys> wanted) {
  Keys heats;
  Keys finals;
  if (settings_.effort.finalists > 0 && wanted.contains("project")) {
    heats = leading_projections(plan_, shapes_, wanted["project"]);
    if (!heats.empty()) finals = std::exchange(wanted["project"], heats);
    std::erase_if(finals, [&](const std::string& key) { return std::ranges::count(heats, key) > 0; });
  }
  std::vector<Task> tasks(wanted.size());
  std::ranges::transform(wanted, tasks.begin(), [](const auto& op) { return Task{op.second}; });
  hold(tasks, {0, finals.empty() ? 1 : 0.6});
  if (!finals.empty()) {
    std::map<std::string, Keys> by_heat;
    for (const std::string& key : finals) by_heat[heat_for(plan_, shapes_, heats, key)].push_back(key);
    tasks.clear();
    for (const auto& [heat, keys] : by_heat)
      tasks.push_back(
          {keys, make_shortlist(plan_, shapes_, record_.shapes.at(heat), keys, settings_.effort.finalists)});
    if (hold(tasks, {0.6, 1})) {
      std::erase_if(finals, [&](const std::string& key) {
        return !has_cliff(plan_, shapes_, record_, heat_for(plan_, shapes_, heats, key), key);
      });
    }
    if (!finals.empty()) hold({{finals}}, {0.6, 1});
  }
  record_.compiler_has_crashed = false;
  record_.suspects.clear();
  save();
}

bool Tuner::hold(const std::vector<Task>& tasks, Stretch stretch) {
  settings_.progress("preparing", stretch.start);
  std::list<Contest> contests;
  for (const Task& task : tasks) {
    contests.emplace_back(backend_, plan_, options_, spare_memory_,
                          Entrants{groups_of(task.keys), record_.fatal, task.shortlist}, settings_.effort);
  }
  compile(contests, stretch.part(0, 0.6));

  const std::optional<Record> previous = store_.read_previous();
  if (previous) record_.previous_driver = previous->driver;
  WarmUp warm_up;
  auto contest = contests.begin();
  for (size_t number = 0; number < tasks.size(); ++number) {
    const Keys& keys = tasks[number].keys;
    const std::string stage = "checking and timing " + keys[0].substr(0, keys[0].find(' '));
    std::vector<ShapeResult> results = (contest++)->run(store_, warm_up, [&](double fraction) {
      settings_.progress(stage, stretch.part(0.6, 1).at((number + fraction) / tasks.size()));
    });
    if (results.empty()) return false;
    for (size_t i = 0; i < results.size(); ++i) {
      if (previous && previous->shapes.contains(keys[i]))
        compare_with_previous(results[i], previous->shapes.at(keys[i]));
      record_.shapes[keys[i]] = std::move(results[i]);
    }
    save();
  }
  return true;
}

void Tuner::compile(std::list<Contest>& contests, Stretch stretch) {
  std::vector<Rehearsal> all;
  for (const Contest& contest : contests)
    all.insert(all.end(), contest.rehearsals().begin(), contest.rehearsals().end());
  std::vector<std::string> errors;
  if (!record_.compiler_has_crashed) errors = compile(all, kCompilingAll, stretch);

  size_t index = 0;
  for (Contest& contest : contests) {
    for (size_t rival = 0; rival < contest.rehearsals().size(); ++rival, ++index) {
      if (record_.compiler_has_crashed) {
        const double step = 1.0 / all.size();
        const std::string activity = std::string(kCompilingOne) + contest.label(rival);
        errors.push_back(compile({&all[index], 1}, activity, stretch.part(index * step, (index + 1) * step))[0]);
      }
      if (!errors[index].empty()) contest.disqualify(rival, "is refused by the driver: " + errors[index]);
    }
  }
}

std::vector<std::string> Tuner::compile(std::span<const Rehearsal> rehearsals, std::string_view activity,
                                        Stretch stretch) {
  std::exception_ptr given_up;
  store_.begin(activity, false);
  std::vector<std::string> errors = backend_.instruments()->compile(rehearsals, [&](double fraction) {
    try {
      settings_.progress("compiling", stretch.at(fraction));
    } catch (...) {
      given_up = std::current_exception();
    }
    return !given_up;
  });
  store_.end();
  if (given_up) std::rethrow_exception(given_up);
  return errors;
}

void Tuner::choose_queue() {
  const Keys keys = wanted_shapes(true)["project"];
  if (keys.empty()) return;
  settings_.progress("comparing queues", 1);
  std::vector<ShapeResult> results(keys.size());
  std::ranges::transform(keys, results.begin(), [&](const std::string& key) { return record_.shapes.at(key); });
  // Should the other queue be fatal, this stands.
  record_.queue = QueueMode::Compute;
  save();
  const std::unique_ptr<Backend> graphics = settings_.open_graphics_queue();
  record_.queue = faster_queue(backend_, *graphics, plan_, options_.precision, groups_of(keys), results);
  save();
}

bool Tuner::compares_copies() const {
  return device_.has_copy_queue && settings_.open_copy_queue &&
         backend_.instruments()->offloaded_share(plan_, options_) > 0;
}

void Tuner::choose_copies() {
  settings_.progress("comparing ways to copy experts", 1);
  // Should the other queue be fatal, this stands.
  record_.copies = CopyMode::Shared;
  save();
  LoadOptions options = options_;
  options.chosen_variants = outcome().variants;
  const std::unique_ptr<Backend> separate = settings_.open_copy_queue();
  record_.copies = faster_copies(backend_, *separate, plan_, options);
  save();
}

void Tuner::save() { saved_ = store_.write(record_); }

Tuning Tuner::outcome() const {
  Tuning tuning{.rows = options_.forced_variants.empty() ? best_chunk(plan_, shapes_, record_) : std::nullopt,
                .record = record_};
  tuning.record.shapes.clear();
  for (const auto& [key, shape] : shapes_) {
    if (!covers(record_, key, shape)) continue;
    const ShapeResult& result = tuning.record.shapes[key] = record_.shapes.at(key);
    for (const uint32_t op : shape.group) tuning.variants[op] = result.ranges();
  }
  return tuning;
}

}  // namespace

SearchEffort quick_effort() {
  return {.widths = {1, 2, 4, 6, 8, 12, 16, 20, 24, 32, 48, 64, 128, 256, 512, 1024, 2048},
          .depth = 4000,
          .most_rounds = 9,
          .seconds_per_width = 0.25,
          .finalists = 2,
          .widest_for_experts = kWidestTrial};
}

SearchEffort thorough_effort() {
  return {.widths = {1,  2,  3,  4,   5,   6,   8,   10,  12,  16,   20,   24,   32,  40,
                     48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 4096},
          .depth = 16000,  // so that keys and values outgrow a large cache
          .most_rounds = 40,
          .seconds_per_width = 2,
          .widest_for_experts = kWidestTrial};
}

Tuning tune(Backend& backend, const Plan& plan, const LoadOptions& options, const TuneSettings& settings) {
  Tuner tuner(backend, plan, options, settings);
  tuner.complete_record();
  return tuner.outcome();
}

}  // namespace ridge
