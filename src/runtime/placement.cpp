#include "runtime/placement.h"

#include <algorithm>
#include <utility>

#include "backend/cpu/cpu_backend.h"
#include "base/cache_file.h"
#include "base/error.h"
#include "engine/layer_split.h"
#include "graph/instruments.h"
#include "graph/kv_modes.h"
#include "runtime/drafting.h"
#include "runtime/opened_tower.h"
#include "runtime/tuning.h"

namespace ridge {
namespace {

// One batch of each size, at each length of context, that may need kernels of its own.
std::vector<Batch> batches_of_every_shape(const Capacity& most) {
  std::vector<Batch> batches;
  for (uint32_t size = 1; size < 2 * most.rows; size *= 2) {
    const uint32_t rows = std::min({size, most.rows, most.context});
    for (uint64_t depth = kPageTokens; depth < uint64_t{2} * most.context; depth *= 2) {
      const uint32_t position = std::clamp<uint64_t>(depth, rows, most.context) - rows;
      batches.push_back({std::vector<uint32_t>(rows), {{.rows = rows, .position = position}}, {Output{}}});
    }
  }
  return batches;
}

// A sequence that holds an image has kernels of its own, and so has a batch that reads one.
std::vector<Batch> with_images(std::vector<Batch> batches) {
  static constexpr ImageRun kOneRun{.rows = 1};
  for (Batch& batch : batches) {
    batch.spans[0].images = {&kOneRun, 1};
    batch.embeddings.resize(1);
  }
  return batches;
}

std::vector<Batch> tiles_of_every_size(const ImageGeometry& geometry) {
  std::vector<Batch> batches;
  for (uint32_t tokens = geometry.most_tokens; tokens > 0; tokens /= 2) {
    const uint32_t patches = tokens * geometry.merge * geometry.merge;
    batches.push_back({std::vector<uint32_t>(patches), {{.rows = patches}}, std::vector<Output>(tokens)});
    if (geometry.sizing != ImageSizing::Native) break;
  }
  return batches;
}

// Tokens from all over the vocabulary, so that they are routed to many experts.
void run_scattered_tokens(Engine& engine, uint32_t count) {
  constexpr uint64_t kPrimeStride = 48271;
  std::vector<uint32_t> tokens(count);
  for (uint32_t i = 0; i < count; ++i) tokens[i] = (i + 1) * kPrimeStride % engine.vocabulary_size();
  Sequence sequence = engine.new_sequence();
  engine.step({sequence, tokens, {{count - 1}}});
}

}  // namespace

Placement::Placement(const LoadSettings& settings, Workload workload, Observer observer)
    : settings_(settings),
      observer_(std::move(observer)),
      device_(settings.device, observer_.note),
      backend_(device_.open()),
      workload_(std::move(workload)) {
  if (settings.context) workload_.context = {*settings.context, true};
  if (settings.rows) workload_.rows = {*settings.rows, true};
  workload_.precision = settings.precision;
  workload_.forced_variants = settings.kernels;
  workload_.memory_limit = settings.memory_limit;
  workload_.offload = settings.offload;
  workload_.offload.usage_folder = cache_subfolder("experts");
  if (backend_->device().kind != DeviceKind::Cpu) workload_.gpu_layers = settings.gpu_layers.value_or(UINT32_MAX);
}

Placement::Placement(Model model, const LoadSettings& settings, Workload workload, Observer observer)
    : Placement(settings, std::move(workload), std::move(observer)) {
  place(std::move(model), workload_.verified_rows);
}

Placement::Placement(const Checkpoint& checkpoint, const Model& model, const LoadSettings& settings,
                     const DraftSettings& drafts, Workload workload, Observer observer, std::optional<TowerWish> tower)
    : Placement(settings, std::move(workload), std::move(observer)) {
  tower_wish_ = std::move(tower);
  const Speculation speculation = drafts.speculation.value_or(Speculation::automatic());
  const uint32_t verified_rows = speculation.rows(workload_.sequences);
  if (speculation.drafts == 0) {
    place(model, 0);
    return;
  }
  const std::vector<DraftingModel> ways = drafting_models(checkpoint, model, drafts, observer_.note);
  const bool is_asked_for = drafts.speculation || !ways.back().parts.empty();
  std::optional<Message> obstacle;
  for (const DraftingModel& way : ways) {
    const auto work = [&] { place(way.model, verified_rows); };
    if (is_asked_for && &way == &ways.back()) {
      work();
    } else if (std::optional<Message> own = obstacle_to(work)) {
      if (!obstacle || way.parts.empty()) obstacle = std::move(own);
      continue;
    }
    drafter_ = way.drafter;
    for (const DraftingModel::Part& part : ways.front().parts) {
      if (std::ranges::find(way.parts, part) == way.parts.end()) {
        observer_.note(Message::format("{} is left out: with it, {}", part.name, *obstacle));
      } else if (part.is_found) {
        observer_.note(format_text("using {}", part.name));
      }
    }
    return;
  }
  place(model, 0);
  observer_.note(Message::format("speculation is left out: with it, {}", *obstacle));
}

void Placement::place(Model model, uint32_t verified_rows) {
  model_ = std::move(model);
  model_.plan = with_kv_mode(std::move(model_.plan), settings_.kv_mode.value_or(KvMode::F16));
  if (settings_.resident_kv) model_.plan = with_resident_kv(std::move(model_.plan), *settings_.resident_kv);
  if (!host_ && !LayerSplit(plan(), workload_.gpu_layers).host.plan.layers.empty())
    host_ = make_cpu_backend(settings_.device.threads);

  Workload workload = workload_;
  workload.verified_rows = verified_rows;
  fit_ = fit_workload(*backend_, host_.get(), plan(), workload);
  if (workload.rows.size == 0) {
    workload.rows.size = rows_for_offload(fit_.offloaded_experts);
    if (workload.rows.size > 0) fit_ = fit_workload(*backend_, host_.get(), plan(), workload);
  }
  add_tower(workload);
  workload_ = std::move(workload);
}

// Follows a fit without the tower, which stands if the tower is left out.
void Placement::add_tower(const Workload& workload) {
  tower_.reset();
  if (!tower_wish_) return;
  try {
    FitWithTower found = fit_with_tower(*backend_, host_.get(), plan(), workload, fit_, *tower_wish_);
    fit_ = std::move(found.fit);
    tower_ = std::move(found.placed);
  } catch (const OutOfMemory& error) {
    if (tower_wish_->is_required) throw;
    tower_obstacle_ = error.message();
  }
}

void Placement::note_tower() const {
  if (!tower_wish_) return;
  if (!tower_) {
    observer_.note(tower_left_out(Message::format("with it, {}", tower_obstacle_)));
  } else if (const uint32_t tokens = tower_->tower.geometry.most_tokens;
             tokens < tower_wish_->tower.geometry.most_tokens) {
    observer_.note(format_text("to save memory, images are scaled down to at most {} tokens", tokens));
  }
}

// The tuner needs a first fit for its shapes, and the variants that it chooses need scratch memory of their own.
void Placement::apply_tuning() {
  if (backend_->instruments() == nullptr) return;
  // A software driver would take minutes, and is not used for its speed.
  const bool is_software = backend_->device().kind == DeviceKind::SoftwareGpu;
  const TuningTask task{is_software ? TuneSettings::Scope::Nothing : TuneSettings::Scope::Missing};
  const Tuning tuning = settings_.tunes ? tune_on(device_, *backend_, plan(), fit_.options, task, observer_) : Tuning();

  const LayerSplit split(plan(), workload_.gpu_layers);
  const DeviceSettings& forced = device_.setup().settings;
  const DeviceSettings chosen = choose_device_settings(*backend_, split.device.plan, split.device.options(fit_.options),
                                                       forced, tuning.record.device_settings);
  if (chosen != forced) {
    backend_.reset();
    backend_ = device_.open(chosen);
  }
  if (tuning.variants.empty()) return;
  workload_.chosen_variants = tuning.variants;
  if (workload_.rows.size == 0) workload_.rows.size = tuning.rows.value_or(0);
  fit_ = fit_workload(*backend_, host_.get(), plan(), workload_);
  add_tower(workload_);
}

std::string Placement::device_name() const {
  const DeviceInfo device = backend_->device();
  return format_text("{} ({})", device.name, device.driver);
}

std::vector<std::string> Placement::state_layouts() const {
  std::vector<std::string> layouts{backend_->device().state_layout};
  if (cpu_layers() > 0) layouts.push_back(host_->device().state_layout);
  return layouts;
}

std::string Placement::describe_memory() const {
  const MemoryReport& memory = fit_.memory;
  std::string text = format_text("{}: weights {}, KV {} in {}", backend_->device().memory, format_bytes(memory.weights),
                                 format_bytes(memory.kv), info(kv_mode_of(plan())).name);
  for (const auto& [name, bytes] : {std::pair("recurrent state", memory.recurrent),
                                    {"scratch", memory.scratch},
                                    {"vision tower", memory.tower},
                                    {"for speed", memory.for_speed},
                                    {"headroom", memory.headroom}}) {
    if (bytes > 0) text += format_text(", {} {}", name, format_bytes(bytes));
  }
  text += format_text(", of {}", format_bytes(memory.allowed));
  if (memory.host_kv > 0) text += format_text("; RAM: KV {}", format_bytes(memory.host_kv));
  if (cpu_layers() > 0)
    text += format_text("; RAM: {} for {} layers on the CPU", format_bytes(fit_.host_bytes), cpu_layers());
  return text;
}

Engine& Placement::load() {
  apply_tuning();
  stop_if_cancelled(observer_);
  if (cpu_layers() > 0) joined_ = join_backends(*host_, *backend_, workload_.gpu_layers);
  engine_.emplace(joined_ ? *joined_ : *backend_, plan(), fit_.options);
  stop_if_cancelled(observer_);
  observer_.loaded(*this);
  note_tower();
  return *engine_;
}

void Placement::warm_up() {
  if (backend_->instruments() == nullptr || backend_->device().kind == DeviceKind::SoftwareGpu) return;
  const LayerSplit split(plan(), workload_.gpu_layers);
  const Capacity& most = fit_.options.capacity;
  std::vector<CompileRequest> requests{
      {&split.device.plan, split.device.options(fit_.options), batches_of_every_shape(most)}};
  if (tower_) {
    requests.push_back({requests[0].plan, requests[0].options, with_images(requests[0].batches)});
    requests.push_back({&tower_->tower.plan, tower_->options, tiles_of_every_size(tower_->tower.geometry)});
  }
  backend_->instruments()->compile(requests, [this](double /*fraction*/) { return !observer_.cancelled(); });
  stop_if_cancelled(observer_);

  // Offloaded steps have many segments, and each is timed piece by piece until the pacer knows its kernels.
  if (!engine_->offload()) return;
  for (const uint32_t rows : {std::min(most.rows, most.context), 1U}) run_scattered_tokens(*engine_, rows);
}

std::string_view precision_name(Precision precision) { return precision == Precision::Fast ? "fast" : "exact"; }

}  // namespace ridge
