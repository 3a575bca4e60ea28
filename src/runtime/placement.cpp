#include "runtime/placement.h"

#include <algorithm>
#include <utility>

#include "backend/cpu/cpu_backend.h"
#include "base/cache_file.h"
#include "base/error.h"
#include "base/setting.h"
#include "graph/instruments.h"
#include "graph/kv_modes.h"
#include "graph/staged_program.h"
#include "runtime/api_record.h"
#include "runtime/opened_tower.h"
#include "runtime/tuning.h"
#include "tune/shapes.h"

namespace ridge {
namespace {

// A prompt fills a pipeline only with several chunks, and smaller ones than this slow the kernels.
constexpr uint32_t kRowsOnSeveralGpus = 1024;

std::string label_of(const GroupMember& member) { return device_label(member.device.setup().choice); }

bool has_use_for_int4(const Backend& backend, const Plan& plan) {
  for (size_t op = 0; op < plan.ops.size(); ++op) {
    for (const VariantInfo& variant : backend.variants(plan.ops[op])) {
      if (variant.precision == Precision::Int4 && is_eligible(variant, plan, op, Precision::Int4)) return true;
    }
  }
  return false;
}

// "layers 0 to 31"
std::string describe_layers(uint32_t first, uint32_t count) {
  if (count == 0) return "the output head";
  return count == 1 ? format_text("layer {}", first) : format_text("layers {} to {}", first, first + count - 1);
}

std::string describe_report(const MemoryReport& memory, std::string_view place, KvMode kv_mode) {
  std::string text = format_text("{}: weights {}, KV {} in {}", place, format_bytes(memory.weights),
                                 format_bytes(memory.kv), info(kv_mode).name);
  for (const auto& [name, bytes] : {std::pair("recurrent state", memory.recurrent),
                                    {"scratch", memory.scratch},
                                    {"vision tower", memory.tower},
                                    {"for speed", memory.for_speed},
                                    {"headroom", memory.headroom}}) {
    if (bytes > 0) text += format_text(", {} {}", name, format_bytes(bytes));
  }
  text += format_text(", of {}", format_bytes(memory.allowed));
  if (memory.host_kv > 0) text += format_text("; RAM: KV {}", format_bytes(memory.host_kv));
  if (memory.experts_need > 0)
    text += format_text("{} experts {}", memory.host_kv > 0 ? "," : "; RAM:", format_bytes(memory.host_experts));
  if (memory.experts_lack() > 0)
    text += format_text(", which is {} too little for full speed", format_bytes(memory.experts_lack()));
  return text;
}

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

Placement::Placement(const Plan& plan, const LoadSettings& settings, Workload workload, Observer observer)
    : settings_(settings), observer_(std::move(observer)), workload_(std::move(workload)) {
  std::vector<NamedDevice> named = settings.named_devices();
  named[0].choice = ApiRecord(plan, settings.precision, {}).follow(named[0].choice);
  open(named);
  if (settings.context) workload_.context = {*settings.context, true};
  if (settings.rows) workload_.rows = {*settings.rows, true};
  workload_.precision = settings.precision;
  workload_.forced_variants = settings.kernels;
  workload_.offload = settings.offload;
  workload_.offload.usage_folder = cache_subfolder("experts").string();
  if (backend().device().kind != DeviceKind::Cpu) workload_.gpu_layers = settings.gpu_layers.value_or(UINT32_MAX);
}

Placement::Placement(const Model& model, const LoadSettings& settings, Workload workload, Observer observer)
    : Placement(model.plan, settings, std::move(workload), std::move(observer)) {
  place_on_enough_cards(model.plan, [&] { place(model, workload_.verified_rows); });
}

Placement::Placement(const Checkpoint& checkpoint, const Model& model, const LoadSettings& settings,
                     const DraftSettings& drafts, Workload workload, Observer observer, std::optional<TowerWish> tower)
    : Placement(model.plan, settings, std::move(workload), std::move(observer)) {
  tower_wish_ = std::move(tower);
  std::vector<DraftingModel> ways;
  if (drafts.speculation.value_or(Speculation::automatic()).drafts > 0)
    ways = drafting_models(checkpoint, model, drafts, observer_.note);
  place_on_enough_cards(model.plan, [&] { ways.empty() ? place(model, 0) : place_drafting(model, ways, drafts); });
}

// The drivers' settings depend on which GPUs are open together, so none stays open.
void Placement::open(std::span<const NamedDevice> named) {
  devices_.clear();
  devices_ = open_devices(settings_.device, named, observer_.note);
}

// `auto` adds cards for as long as the model does not fit those that it has.
void Placement::place_on_enough_cards(const Plan& plan, const std::function<void()>& place_all) {
  const Workload wished = workload_;
  const auto attempt = [&] {
    workload_ = wished;
    notes_.clear();
    settle_precision(plan);
    place_all();
  };
  for (;;) {
    std::optional<Message> lack;
    try {
      attempt();
      lack = shortfall();
    } catch (const OutOfMemory& error) {
      if (!spare_card()) throw;
      lack = error.message().cause();
    }
    const std::optional<DeviceChoice> card = lack ? spare_card() : std::nullopt;
    if (!card) break;
    observer_.note(Message::format("using {} as well, since without it {}; {} {} would use one card",
                                   device_label(*card), *lack, Setting::Device, label_of(devices_.back())));
    std::vector<NamedDevice> named{{*card}};
    for (const GroupMember& member : devices_) named.push_back({member.device.setup().choice});
    open(named);
  }
  if (drop_unused_devices()) attempt();
  drop_unused_devices();
  std::ranges::for_each(notes_, observer_.note);
}

// Where int4 would change nothing, the model shares its tuning and its saved state with fast precision.
void Placement::settle_precision(const Plan& plan) {
  const auto has_use = [&](const GroupMember& member) { return has_use_for_int4(*member.backend, plan); };
  if (workload_.precision != Precision::Int4 || std::ranges::any_of(devices_, has_use)) return;
  workload_.precision = Precision::Fast;
  notes_.push_back(Message::format("{} int4 acts as fast here; it needs MQ4 weights, and {} hip on RDNA3 or later",
                                   Setting::Precision, Setting::Device));
}

std::optional<Message> Placement::shortfall() const {
  const Wish& wish = workload_.context;
  const uint32_t context = fit_.options.capacity.context;
  if (offloads_experts()) return "some experts would be offloaded";
  if (context >= std::min(wish.size, std::max(kUsualContext, wish.needed))) return std::nullopt;
  return format_text("the context would be only {}", context);
}

// Whoever limits the memory, or puts layers on the CPU, has said what to do if the model does not fit.
std::optional<DeviceChoice> Placement::spare_card() const {
  if (settings_.device.choice.api != DeviceChoice::Api::Auto || backend().device().kind != DeviceKind::DiscreteGpu ||
      settings_.memory_limit || settings_.gpu_layers || settings_.offload.cpu_layers) {
    return std::nullopt;
  }
  std::vector<uint32_t> taken;
  for (const GroupMember& member : devices_) taken.push_back(*member.device.setup().choice.index);
  const DeviceChoice::Api api = devices_.back().device.setup().choice.api;
  const std::optional<uint32_t> index = next_card(taken, list_gpus(api));
  return index ? std::optional(DeviceChoice{api, index}) : std::nullopt;
}

bool Placement::drop_unused_devices() {
  const size_t count = devices_.size();
  for (size_t i = count - 1; i-- > 0;) {
    if (!fit_.devices[i].stage.empty()) continue;
    observer_.note(format_text("{} is not used, since it would not make this model faster or its context longer",
                               label_of(devices_[i])));
    devices_.erase(devices_.begin() + i);
    fit_.devices.erase(fit_.devices.begin() + i);
  }
  return devices_.size() < count;
}

void Placement::place_drafting(const Model& model, std::span<const DraftingModel> ways, const DraftSettings& drafts) {
  const uint32_t verified_rows = drafts.speculation.value_or(Speculation::automatic()).rows(workload_.sequences);
  drafter_.reset();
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
        notes_.push_back(Message::format("{} is left out: with it, {}", part.name, *obstacle));
      } else if (part.is_found) {
        notes_.emplace_back(format_text("using {}", part.name));
      }
    }
    return;
  }
  place(model, 0);
  notes_.push_back(Message::format("speculation is left out: with it, {}", *obstacle));
}

void Placement::place(Model model, uint32_t verified_rows) {
  model_ = std::move(model);
  model_.plan = with_kv_mode(std::move(model_.plan), settings_.kv_mode.value_or(KvMode::F16));
  if (settings_.resident_kv) model_.plan = with_resident_kv(std::move(model_.plan), *settings_.resident_kv);
  if (!host_ && workload_.cpu_cut(plan()) > 0) host_ = make_cpu_backend(settings_.device.threads);

  Workload workload = spread_over(devices_, workload_);
  workload.verified_rows = verified_rows;
  if (workload_.rows.size == 0 && devices_.size() > 1) workload.rows.size = kRowsOnSeveralGpus;
  fit_ = fit_workload(backend(), host_.get(), plan(), workload);
  if (const uint32_t rows = rows_for_offload(fit_.offloaded_experts); rows > 0 && workload_.rows.size == 0) {
    workload.rows.size = rows;
    fit_ = fit_workload(backend(), host_.get(), plan(), workload);
  }
  add_tower(workload);
  workload_ = std::move(workload);
}

// Follows a fit without the tower, which stands if the tower is left out.
void Placement::add_tower(const Workload& workload) {
  tower_.reset();
  if (!tower_wish_) return;
  try {
    FitWithTower found = fit_with_tower(backend(), host_.get(), plan(), workload, fit_, *tower_wish_);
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

Tuning Placement::tune(size_t device, TuningTask task) const {
  const GroupMember& member = devices_[device];
  const auto& [stage, options, memory] = fit_.devices[device];
  task.spare_memory = has_spare_memory(*member.backend, stage.plan, stage.options(options));
  return tune_on(member.device, *member.backend, plan(), options, task, observer_);
}

// The tuner needs a first fit for its shapes, and the variants that it chooses need scratch memory of their own.
void Placement::apply_tuning() {
  if (backend().instruments() == nullptr) return;
  bool has_choices = false;
  for (size_t i = 0; i < devices_.size(); ++i) {
    GroupMember& member = devices_[i];
    // A software driver would take minutes, and is not used for its speed.
    const bool is_software = member.backend->device().kind == DeviceKind::SoftwareGpu;
    const TuningTask task{is_software ? TuneSettings::Scope::Nothing : TuneSettings::Scope::Missing};
    const Tuning tuning = settings_.tunes ? tune(i, task) : Tuning();

    const auto& [stage, options, memory] = fit_.devices[i];
    const DeviceSettings& forced = member.device.setup().settings;
    const DeviceSettings chosen = choose_device_settings(*member.backend, stage.plan, stage.options(options), forced,
                                                         tuning.record.device_settings);
    if (chosen != forced) {
      member.backend.reset();
      member.backend = member.device.open(chosen);
    }
    if (tuning.variants.empty()) continue;
    has_choices = true;
    member.chosen_variants = tuning.variants;
    if (workload_.rows.size == 0) workload_.rows.size = tuning.rows.value_or(0);
  }
  if (!has_choices) return;
  workload_ = spread_over(devices_, std::move(workload_));
  fit_ = fit_workload(backend(), host_.get(), plan(), workload_);
  add_tower(workload_);
  drop_unused_devices();
}

std::string Placement::device_name() const {
  std::string names;
  for (const GroupMember& member : devices_) {
    const DeviceInfo device = member.backend->device();
    names += format_text("{}{} ({})", names.empty() ? "" : " and ", device.name, device.driver);
  }
  return names;
}

std::vector<std::string> Placement::state_layouts() const {
  std::vector<std::string> layouts{backend().device().state_layout};
  for (const GroupMember& member : devices_) {
    const std::string layout = member.backend->device().state_layout;
    if (std::ranges::count(layouts, layout) == 0) layouts.push_back(layout);
  }
  if (cpu_layers() > 0) layouts.push_back(host_->device().state_layout);
  return layouts;
}

std::vector<std::string> Placement::describe_memory() const {
  std::vector<std::string> lines;
  uint32_t first_layer = cpu_layers();
  for (size_t i = 0; i < devices_.size(); ++i) {
    const uint32_t layers = fit_.devices[i].stage.plan.layers.size();
    std::string place = devices_[i].backend->device().memory;
    if (devices_.size() > 1)
      place += format_text(" of {}, for {}", label_of(devices_[i]), describe_layers(first_layer, layers));
    lines.push_back(describe_report(fit_.devices[i].memory, place, kv_mode_of(plan())));
    first_layer += layers;
  }
  if (cpu_layers() > 0)
    lines.back() += format_text("; RAM: {} for {} layers on the CPU", format_bytes(fit_.host_bytes), cpu_layers());
  return lines;
}

Engine& Placement::load() {
  apply_tuning();
  stop_if_cancelled(observer_);
  std::vector<StageLoad> stages{{stage_between(plan(), 0, workload_.cpu_cut(plan())), host_.get(), fit_.options}};
  for (size_t i = 0; i < devices_.size(); ++i)
    stages.push_back({fit_.devices[i].stage, devices_[i].backend.get(), fit_.devices[i].options});
  engine_.emplace(load_stages(plan(), std::move(stages)), plan(), fit_.options.capacity);
  stop_if_cancelled(observer_);
  observer_.loaded(*this);
  note_tower();
  return *engine_;
}

void Placement::compile_ahead(size_t device) {
  const auto& [stage, options, memory] = fit_.devices[device];
  std::vector<CompileRequest> requests{{&stage.plan, stage.options(options), batches_of_every_shape(options.capacity)}};
  if (tower_) requests.push_back({requests[0].plan, requests[0].options, with_images(requests[0].batches)});
  if (tower_ && device + 1 == devices_.size())
    requests.push_back({&tower_->tower.plan, tower_->options, tiles_of_every_size(tower_->tower.geometry)});
  devices_[device].backend->instruments()->compile(requests,
                                                   [this](double /*fraction*/) { return !observer_.cancelled(); });
  stop_if_cancelled(observer_);
}

void Placement::warm_up() {
  if (backend().instruments() == nullptr || backend().device().kind == DeviceKind::SoftwareGpu) return;
  for (size_t device = 0; device < devices_.size(); ++device) compile_ahead(device);

  // Offloaded steps have many segments, and each is timed piece by piece until the pacer knows its kernels.
  if (!engine_->offload()) return;
  const Capacity& most = fit_.options.capacity;
  for (const uint32_t rows : {std::min(most.rows, most.context), 1U}) run_scattered_tokens(*engine_, rows);
}

}  // namespace ridge
