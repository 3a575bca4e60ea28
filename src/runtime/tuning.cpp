#include "runtime/tuning.h"

#include "base/cache_file.h"
#include "base/error.h"

namespace ridge {
namespace {

// Closes the run of progress reports, if one began.
class Progress {
 public:
  explicit Progress(const Observer& observer) : observer_(observer) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (has_begun_) observer_.end_progress();
  }

  void report(std::string_view stage, double fraction) {
    has_begun_ = true;
    observer_.progress(stage, fraction);
    stop_if_cancelled(observer_);
  }

 private:
  const Observer& observer_;
  bool has_begun_ = false;
};

}  // namespace

std::filesystem::path tuning_folder() { return cache_subfolder("tuning"); }

Tuning tune_on(const ChosenDevice& device, Backend& backend, const Plan& plan, const LoadOptions& options,
               const TuningTask& task, const Observer& observer) {
  TuneSettings settings{
      .folder = task.folder, .scope = task.scope, .effort = task.effort, .spare_memory = task.spare_memory};
  if (backend.device().kind == DeviceKind::SoftwareGpu) {
    // Large batches and long contexts would take it hours.
    settings.effort.batch_sizes = {1, 4, 16, 64};
    settings.effort.largest_expert_batch = 0;
    settings.effort.depth = 128;
  }
  settings.forced = device.setup().settings;
  settings.open_device = [&](const DeviceSettings& values) { return device.open(values); };
  Progress progress(observer);
  settings.progress = std::bind_front(&Progress::report, &progress);
  settings.note = observer.note;
  Tuning tuning = tune(backend, plan, options, settings);
  stop_if_cancelled(observer);
  return tuning;
}

}  // namespace ridge
