#include "tune/tuner.h"

#include "base/operating_system.h"
#include "base/setting.h"
#include "base/text_format.h"
#include "measure/stopwatch.h"
#include "tune/concerns.h"

namespace ridge {
namespace {

TunedModel describe_model(Backend& backend, const Plan& plan, const LoadOptions& options,
                          std::optional<bool> has_spare) {
  const bool spare_memory =
      options.keeps_expanded_weights && (has_spare ? *has_spare : has_spare_memory(backend, plan, options));
  return {.backend = backend,
          .plan = plan,
          .options = options,
          .spare_memory = spare_memory,
          .shapes = find_shapes(backend, plan, options.precision, spare_memory)};
}

class Tuner {
 public:
  Tuner(Backend& backend, const Plan& plan, const LoadOptions& options, const TuneSettings& settings)
      : model_(describe_model(backend, plan, options, settings.spare_memory)),
        settings_(settings),
        store_(settings.folder, backend.instruments()->details()),
        record_(store_.read()) {}

  void complete_record();
  Tuning outcome() const;

 private:
  bool measures_again() const { return settings_.scope != TuneSettings::Scope::Missing; }

  // By the name of the op.
  std::map<std::string_view, ShapeKeys> wanted_shapes() const;
  std::vector<DeviceOption> wanted_options() const;
  bool has_work() const { return !wanted_shapes().empty() || !wanted_options().empty(); }

  void learn_from_crash();
  void tune_shapes();
  void tune_options();

  TunedModel model_;
  const TuneSettings& settings_;
  Store store_;
  Record record_;
};

std::map<std::string_view, ShapeKeys> Tuner::wanted_shapes() const {
  std::map<std::string_view, ShapeKeys> wanted;
  for (const auto& [key, shape] : model_.shapes) {
    const std::string_view op = op_name(model_.plan.ops[shape.group[0]]);
    if (model_.options.forced_variants.contains(op)) continue;
    if (measures_again() || !covers(record_, key, shape)) wanted[op].push_back(key);
  }
  return wanted;
}

std::vector<DeviceOption> Tuner::wanted_options() const {
  if (!settings_.open_device) return {};
  std::vector<DeviceOption> options = tunable_options(model_.backend, model_.plan, model_.options, settings_.forced);
  std::erase_if(options, [&](const DeviceOption& option) {
    // The choice is kept for all models, so it is not made on kernels that the user has forced.
    if (option.affects == DeviceOption::Affects::Decode && !model_.options.forced_variants.empty()) return true;
    return !measures_again() && (!option.on_first_use || record_.device_settings.contains(option.name));
  });
  return options;
}

void Tuner::complete_record() {
  if (settings_.scope == TuneSettings::Scope::Nothing || (!has_work() && !store_.read_journal())) return;

  // Another process may have done the work meanwhile.
  const bool writable = store_.lock([&] { settings_.progress("waiting for another Ridge to finish tuning", 0); });
  if (store_.is_damaged()) settings_.note("the tuning record is damaged, and will be replaced");
  record_ = store_.read();
  if (writable) learn_from_crash();
  if (settings_.scope == TuneSettings::Scope::Afresh) record_ = store_.blank();
  if (!has_work()) return;

  const Stopwatch stopwatch;
  settings_.note(format_text("tuning the kernels for {} and this model's shapes", model_.backend.device().name));
  tune_shapes();
  tune_options();
  const bool saved = store_.write(record_);
  for (const Concern& concern : find_concerns(outcome().record))
    settings_.note(format_text("{} {}", concern.variant, concern.detail));
  Message done = format_text("tuned in {:.1f} s", stopwatch.seconds());
  if (!saved) {
    done += Message::format(", but the cache cannot be written; point {} at a folder that can, or skip tuning with {}",
                            is_windows() ? "LOCALAPPDATA" : "XDG_CACHE_HOME", Setting::NoTune);
  }
  settings_.note(done);
}

// One crash proves nothing: a GPU that another program resets is lost in the same way, and a process may be killed.
void Tuner::learn_from_crash() {
  const std::optional<Activity> last = store_.read_journal();
  if (!last) return;
  if (last->compiling == Activity::Compiling::Many) record_.compiler_has_crashed = true;
  if (last->compiling == Activity::Compiling::OneVariant || record_.suspects.erase(last->variant) > 0) {
    record_.fatal.insert(last->variant);
    settings_.note(
        Message::format("Ridge died twice while trying {}, and will do without it; `ridge tune {}` tries it again",
                        last->variant, Setting::ResetTuning));
  } else if (!last->variant.empty()) {
    record_.suspects.insert(last->variant);
  }
  store_.write(record_);
  store_.clear_journal();
}

void Tuner::tune_shapes() {
  ShapeTuner(model_, settings_.effort, settings_.progress, store_, record_).run(wanted_shapes());
  record_.compiler_has_crashed = false;
  record_.suspects.clear();
}

void Tuner::tune_options() {
  const std::vector<DeviceOption> options = wanted_options();
  if (options.empty()) return;
  settings_.progress("timing device options", 1);
  // The baselines are saved first, so that a value that crashes the process is not tried at every start.
  for (const DeviceOption& option : options) record_.device_settings[option.name] = option.values[0];
  store_.write(record_);
  LoadOptions load = model_.options;
  load.chosen_variants = outcome().variants;
  for (const auto& [name, value] :
       benchmark_options(model_.backend, model_.plan, load, options, settings_.forced, settings_.open_device))
    record_.device_settings[name] = value;
}

Tuning Tuner::outcome() const {
  Tuning tuning{.record = record_};
  if (model_.options.forced_variants.empty()) tuning.rows = best_prefill_batch(model_.plan, model_.shapes, record_);
  tuning.record.shapes.clear();
  for (const auto& [key, shape] : model_.shapes) {
    if (!covers(record_, key, shape)) continue;
    const ShapeResult& result = tuning.record.shapes[key] = record_.shapes.at(key);
    for (const uint32_t op : shape.group) tuning.variants[op] = result.ranges();
  }
  return tuning;
}

}  // namespace

SearchEffort quick_effort() {
  return {.batch_sizes = {1, 2, 4, 6, 8, 12, 16, 20, 24, 32, 48, 64, 128, 256, 512, 1024, 2048},
          .depth = 4000,
          .most_rounds = 9,
          .seconds_per_batch_size = 0.25,
          .shortlist_length = 2,
          .largest_expert_batch = kLargestTrialBatch};
}

SearchEffort thorough_effort() {
  return {.batch_sizes = {1,  2,  3,  4,   5,   6,   8,   10,  12,  16,   20,   24,   32,  40,
                          48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 4096},
          .depth = 16000,  // so that keys and values outgrow a large cache
          .most_rounds = 40,
          .seconds_per_batch_size = 2,
          .largest_expert_batch = kLargestTrialBatch};
}

Tuning tune(Backend& backend, const Plan& plan, const LoadOptions& options, const TuneSettings& settings) {
  Tuner tuner(backend, plan, options, settings);
  tuner.complete_record();
  return tuner.outcome();
}

}  // namespace ridge
