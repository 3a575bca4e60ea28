#include "cli/tuning.h"

#include "base/cache_file.h"
#include "base/terminal.h"
#include "base/text_format.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/devices.h"
#include "measure/stopwatch.h"

namespace ridge {

std::filesystem::path tuning_folder() { return cache_subfolder("tuning"); }

Tuning tune_aloud(const Options& options, Backend& backend, const Plan& plan, const LoadOptions& load,
                  TuneSettings::Scope scope, const SearchEffort& effort, const std::filesystem::path& folder) {
  const InterruptWatch watch;
  const Stopwatch stopwatch;
  ProgressLine line;
  std::string last_stage;
  TuneSettings settings{.folder = folder, .scope = scope, .effort = effort};
  if (backend.device().kind == DeviceKind::SoftwareGpu) {
    // Wide and deep batches would take it hours.
    settings.effort.widths = {1, 4, 16, 64};
    settings.effort.widest_for_experts = 0;
    settings.effort.depth = 128;
  }
  if (options.queue_mode != QueueMode::Graphics) {
    settings.open_graphics_queue = [&] { return open_backend(options.device, options.threads, QueueMode::Graphics); };
  }
  if (!options.copy_mode) {
    settings.open_copy_queue = [&] {
      return open_backend(options.device, options.threads, options.queue_mode, CopyMode::Separate);
    };
  }
  settings.progress = [&](std::string_view stage, double fraction) {
    if (watch.interrupted()) throw Interrupted();
    line.show(stage, fraction);
    if (is_terminal(Stream::Errors) || stage == last_stage) return;
    note(format_text("{:3.0f}% {:5.1f} s  {}", 100 * fraction, stopwatch.seconds(), stage));
    last_stage = stage;
  };
  settings.note = [&line](std::string_view text) {
    line.erase();
    note(text);
  };
  Tuning tuning = tune(backend, plan, load, settings);
  if (watch.interrupted()) throw Interrupted();
  return tuning;
}

}  // namespace ridge
