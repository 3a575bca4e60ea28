#include "cli/loading.h"

#include <algorithm>
#include <random>

#include "base/cache_file.h"
#include "base/error.h"
#include "cli/console.h"
#include "cli/devices.h"
#include "cli/downloads.h"
#include "cli/offloading.h"
#include "cli/tuning.h"

namespace ridge {

Checkpoint open_checkpoint(const Options& options) {
  return Checkpoint::open(locate_model(options.model, download_reporter()));
}

SamplingSettings sampling_settings(const Options& options, const Model& model) {
  SamplingSettings settings = with_values(with_values({}, model.sampling), options.sampling);
  settings.penalty_window = options.penalty_window.value_or(settings.penalty_window);
  settings.seed = options.seed.value_or(std::random_device()());
  return settings;
}

uint32_t longest_context(const Model& model) {
  return model.trained_context > 0 ? std::min(model.trained_context, kLongestContext) : kLongestContext;
}

void require_room(const Options& options, const Model& model, std::string_view subject, uint64_t tokens) {
  const uint32_t context = options.context.value_or(longest_context(model));
  if (tokens <= context) return;
  throw InputError("{} has {} tokens but {} {}; shorten it or raise -c", subject, tokens,
                   options.context ? "the context holds" : "the model was trained on a context of", context);
}

Placement::Placement(const Options& options, const Model& model, Workload workload)
    : options_(options), model_(model), backend_(open_backend(options.device, options.threads, options.queue_mode)) {
  if (options.context) workload.context = {*options.context, true};
  if (options.rows) workload.rows = {*options.rows, true};
  workload.precision = options.precision;
  workload.forced_variants = options.kernels;
  workload.memory_limit = options.memory_limit;
  workload.offload = options.offload;
  workload.offload.usage_folder = cache_subfolder("experts");
  load_options_ = plan_memory(*backend_, model.plan, workload);
  if (workload.rows.size == 0) {
    workload.rows.size = rows_for_offload(offloaded_share(*backend_, model.plan, load_options_));
    if (workload.rows.size > 0) load_options_ = plan_memory(*backend_, model.plan, workload);
  }
  workload_ = std::move(workload);
}

void Placement::apply_tuning() {
  if (backend_->instruments() == nullptr) return;
  // A software driver would take minutes, and is not used for its speed.
  const bool software = backend_->device().kind == DeviceKind::SoftwareGpu;
  const Tuning tuning = options_.no_tune
                            ? Tuning()
                            : tune_aloud(options_, *backend_, model_.plan, load_options_,
                                         software ? TuneSettings::Scope::Nothing : TuneSettings::Scope::Missing);
  const bool graphics = !options_.queue_mode && tuning.record.queue == QueueMode::Graphics;
  const CopyMode copies = offloaded_share(*backend_, model_.plan, load_options_) == 0
                              ? CopyMode::Shared
                              : options_.copy_mode.value_or(tuning.record.copies.value_or(CopyMode::Separate));
  if (graphics || copies == CopyMode::Separate) {
    backend_.reset();
    backend_ =
        open_backend(options_.device, options_.threads, graphics ? QueueMode::Graphics : options_.queue_mode, copies);
  }
  if (tuning.variants.empty()) return;
  workload_.chosen_variants = tuning.variants;
  if (workload_.rows.size == 0) workload_.rows.size = tuning.rows.value_or(0);
  load_options_ = plan_memory(*backend_, model_.plan, workload_);
}

std::string Placement::device_name() const {
  const DeviceInfo device = backend_->device();
  return format_text("{} ({})", device.name, device.driver);
}

Engine& Placement::load() {
  apply_tuning();
  const Capacity& capacity = load_options_.capacity;
  engine_.emplace(*backend_, model_.plan, load_options_);
  note(format_text("{} on {}: {}, context {}, prefill {}, {} precision", model_.architecture, device_name(),
                   format_bytes(backend_->memory_need(model_.plan, load_options_).total()), capacity.context,
                   capacity.rows, precision_name(load_options_.precision)));
  if (const std::optional<OffloadReport> offload = engine_->offload()) note_offload(*offload);
  if (model_.trained_context > 0 && capacity.context > model_.trained_context) {
    note(format_text("the model was trained on a context of {}; expect worse text beyond it", model_.trained_context));
  }
  return *engine_;
}

std::string_view precision_name(Precision precision) { return precision == Precision::Fast ? "fast" : "exact"; }

}  // namespace ridge
