#include "cli/loading.h"

#include <algorithm>
#include <random>

#include "base/cache_file.h"
#include "base/error.h"
#include "cli/console.h"
#include "cli/device_notes.h"
#include "cli/devices.h"
#include "cli/downloads.h"
#include "cli/offloading.h"
#include "cli/tuning.h"
#include "engine/layer_split.h"
#include "graph/instruments.h"
#include "graph/kv_modes.h"
#include "lab/filler.h"

namespace ridge {

Checkpoint open_checkpoint(const Options& options) {
  return open_named(options, options.model, Wanted::Model, checked_download(options));
}

SamplingSettings sampling_settings(const Options& options, const Model& model, const SamplingDefaults& mode) {
  SamplingSettings settings = with_values(with_values(with_values({}, model.sampling), mode), options.sampling);
  settings.penalty_window = options.penalty_window.value_or(settings.penalty_window);
  settings.suppressed_tokens = model.suppressed_tokens;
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
    : options_(options),
      model_(model),
      plan_(with_kv_mode(model.plan, options.kv_mode.value_or(KvMode::F16))),
      backend_(open_backend(options.device, options.threads, options.queue_mode, CopyMode::Shared,
                            options.keep_awake_seconds)) {
  if (options.resident_kv) plan_ = with_resident_kv(std::move(plan_), *options.resident_kv);
  if (options.context) workload.context = {*options.context, true};
  if (options.rows) workload.rows = {*options.rows, true};
  workload.precision = options.precision;
  workload.forced_variants = options.kernels;
  workload.memory_limit = options.memory_limit;
  workload.offload = options.offload;
  workload.offload.usage_folder = cache_subfolder("experts");
  if (backend_->device().kind != DeviceKind::Cpu) workload.gpu_layers = options.gpu_layers.value_or(UINT32_MAX);
  workload_ = std::move(workload);
  if (cpu_layers() > 0) host_ = open_backend({DeviceChoice::Api::Cpu}, options.threads);
  fit();
  if (workload_.rows.size > 0) return;
  workload_.rows.size = rows_for_offload(offloaded_experts());
  if (workload_.rows.size > 0) fit();
}

double Placement::offloaded_experts() const {
  const LayerSplit split(plan_, workload_.gpu_layers);
  return offloaded_share(*backend_, split.device.plan, split.device.options(load_options_));
}

uint32_t Placement::cpu_layers() const { return LayerSplit(plan_, workload_.gpu_layers).host.plan.layers.size(); }

void Placement::fit() {
  load_options_ = plan_memory(*backend_, plan_, workload_);
  memory_ = report_memory(*backend_, plan_, workload_, load_options_);
  if (host_) host_bytes_ = host_->memory_need(LayerSplit(plan_, workload_.gpu_layers).host.plan, load_options_).total();
  const uint64_t need = host_bytes_ + memory_.host_kv;
  const uint64_t room = ram_beside(backend_->device(), memory_);
  if (need <= room) return;
  const uint32_t context = load_options_.capacity.context;
  if (!workload_.context.required && context > kPageTokens) {
    workload_.context.size = context / 2;
    fit();
  } else if (host_) {
    throw InputError(
        "the CPU's {} layers need {} of RAM at a context of {}, but {} is free; raise --gpu-layers or lower -c",
        cpu_layers(), format_bytes(need), context, format_bytes(room));
  } else {
    throw InputError("--kv-resident needs {} of RAM at a context of {}, but {} is free; lower -c", format_bytes(need),
                     context, format_bytes(room));
  }
}

void Placement::apply_tuning() {
  if (backend_->instruments() == nullptr) return;
  // A software driver would take minutes, and is not used for its speed.
  const bool software = backend_->device().kind == DeviceKind::SoftwareGpu;
  const Tuning tuning = options_.no_tune
                            ? Tuning()
                            : tune_aloud(options_, *backend_, plan_, load_options_,
                                         software ? TuneSettings::Scope::Nothing : TuneSettings::Scope::Missing);
  const bool graphics = !options_.queue_mode && tuning.record.queue == QueueMode::Graphics;
  const CopyMode copies = offloaded_experts() == 0
                              ? CopyMode::Shared
                              : options_.copy_mode.value_or(tuning.record.copies.value_or(CopyMode::Separate));
  if (graphics || copies == CopyMode::Separate) {
    backend_.reset();
    backend_ = open_backend(options_.device, options_.threads, graphics ? QueueMode::Graphics : options_.queue_mode,
                            copies, options_.keep_awake_seconds);
  }
  if (tuning.variants.empty()) return;
  workload_.chosen_variants = tuning.variants;
  if (workload_.rows.size == 0) workload_.rows.size = tuning.rows.value_or(0);
  fit();
}

std::string Placement::device_name() const {
  const DeviceInfo device = backend_->device();
  return format_text("{} ({})", device.name, device.driver);
}

std::string Placement::describe_memory() const {
  std::string text = format_text("{}: weights {}, KV {} in {}", backend_->device().memory,
                                 format_bytes(memory_.weights), format_bytes(memory_.kv), info(kv_mode_of(plan_)).name);
  for (const auto& [name, bytes] : {std::pair("recurrent state", memory_.recurrent),
                                    {"scratch", memory_.scratch},
                                    {"for speed", memory_.for_speed},
                                    {"headroom", memory_.headroom}}) {
    if (bytes > 0) text += format_text(", {} {}", name, format_bytes(bytes));
  }
  text += format_text(", of {}", format_bytes(memory_.allowed));
  if (memory_.host_kv > 0) text += format_text("; RAM: KV {}", format_bytes(memory_.host_kv));
  if (host_) text += format_text("; RAM: {} for {} layers on the CPU", format_bytes(host_bytes_), cpu_layers());
  return text;
}

Engine& Placement::load() {
  apply_tuning();
  const Capacity& capacity = load_options_.capacity;
  if (host_) joined_ = join_backends(*host_, *backend_, workload_.gpu_layers);
  engine_.emplace(joined_ ? *joined_ : *backend_, plan_, load_options_);
  note(format_text("{} on {}: {}, context {}, prefill {}, {} precision", model_.architecture, device_name(),
                   format_bytes(memory_.total()), capacity.context, capacity.rows,
                   precision_name(load_options_.precision)));
  note(describe_memory());
  if (const std::optional<OffloadReport> offload = engine_->offload()) note_offload(*offload);
  note_device(backend_->device(), engine_->offload().has_value());
  if (model_.trained_context > 0 && capacity.context > model_.trained_context) {
    note(format_text("the model was trained on a context of {}; expect worse text beyond it", model_.trained_context));
  }
  return *engine_;
}

void Placement::warm_up() {
  if (backend_->instruments() == nullptr || backend_->device().kind == DeviceKind::SoftwareGpu) return;
  const LayerSplit split(plan_, workload_.gpu_layers);
  Rehearsal rehearsal{&split.device.plan, split.device.options(load_options_)};
  const Capacity& most = load_options_.capacity;
  for (uint32_t width = 1; width < 2 * most.rows; width *= 2) {
    const uint32_t rows = std::min({width, most.rows, most.context});
    for (uint64_t depth = kPageTokens; depth < uint64_t{2} * most.context; depth *= 2) {
      const uint32_t position = std::clamp<uint64_t>(depth, rows, most.context) - rows;
      rehearsal.batches.push_back({std::vector<uint32_t>(rows), {{.rows = rows, .position = position}}, {Output{}}});
    }
  }
  backend_->instruments()->compile({&rehearsal, 1}, [](double /*fraction*/) { return true; });

  // Offloaded steps have many segments, and each is timed piece by piece until the pacer knows its kernels.
  if (!engine_->offload()) return;
  Filler filler(*engine_);
  for (const uint32_t rows : {std::min(most.rows, most.context), 1U})
    engine_->step({filler.at_depth(0), filler.tokens(rows), {{rows - 1}}});
}

void Placement::note_usage() const {
  const DeviceUsage usage = backend_->usage();
  if (usage.longest_submission == 0) return;
  note(format_text("planned {} MiB, and the driver counts {}; the longest submission took {:.1f} ms",
                   memory_.total() >> 20, usage.memory >> 20, 1e3 * usage.longest_submission));
}

std::string_view precision_name(Precision precision) { return precision == Precision::Fast ? "fast" : "exact"; }

}  // namespace ridge
