#include "runtime/loaded_model.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <utility>

#include "base/resources.h"
#include "base/utf8.h"
#include "runtime/state_identity.h"

namespace ridge {
namespace {

constexpr uint32_t kRoomForReply = 4096;  // after a prompt that outgrows the default context
constexpr uint64_t kLargestDefaultRam = uint64_t{8} << 30;
constexpr uint64_t kDefaultDisk = uint64_t{32} << 30;

Wish context_for_reply(const Model& model, uint32_t prompt_tokens, uint32_t max_tokens) {
  const bool is_limited = max_tokens != UINT32_MAX;
  const uint64_t needed = uint64_t{prompt_tokens} + (is_limited ? max_tokens : kRoomForReply);
  const uint64_t wished = is_limited ? needed : std::max<uint64_t>(default_context(model.trained_context), needed);
  const uint32_t size = std::min<uint64_t>(wished, longest_context(model));
  return {.size = size, .needed = static_cast<uint32_t>(std::min<uint64_t>(needed, size))};
}

Workload workload_of(const Model& model, const ModelSettings& settings) {
  if (const auto* reply = std::get_if<OneReply>(&settings.use)) {
    require_room(settings.load, model, "the prompt", reply->prompt_tokens);
    return {.context = context_for_reply(model, reply->prompt_tokens, settings.max_tokens)};
  }
  const Wish context{default_context(model.trained_context)};
  const auto* clients = std::get_if<ManyClients>(&settings.use);
  if (clients == nullptr) return {.context = context, .snapshots = 1};
  return {.context = context, .sequences = clients->parallel, .shares_pages = true, .cache_bytes = clients->cache_vram};
}

void require_context(const OneReply& reply, const Placement& placement) {
  const uint32_t context = placement.load_options().capacity.context;
  if (reply.prompt_tokens <= context) return;
  throw ContextTooLong("the prompt has {} tokens but memory allows a context of {}; shorten it or use a smaller model",
                       reply.prompt_tokens, context);
}

}  // namespace

ModelCard model_card(const Checkpoint& checkpoint, const Placement& placement, const ModelSettings& settings,
                     bool thinks) {
  const Model& model = placement.model();
  const auto sampling = [&](const SamplingDefaults& mode) {
    return sampling_settings(model, settings.sampling, thinks ? mode : model.sampling);
  };
  ModelCard card{.name = unicode::as_utf8(settings.name),
                 .architecture = model.architecture,
                 .container = container_name(checkpoint.container()),
                 .parameters = model.parameters,
                 .loaded_bytes = placement.memory().total(),
                 .on_gpu = placement.backend().device().kind != DeviceKind::Cpu,
                 .context = placement.load_options().capacity.context,
                 .thinks = thinks,
                 .loaded_at = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()),
                 .thinking_sampling = sampling(model.thinking_sampling),
                 .direct_sampling = sampling(model.direct_sampling)};
  std::map<std::string, uint64_t> weights;
  for (const Tensor& tensor : checkpoint.tensors()) {
    card.file_bytes += tensor.data.size();
    weights[tensor.type_name] += tensor.elements();
  }
  card.quantisation = std::ranges::max_element(weights, {}, [](const auto& entry) { return entry.second; })->first;
  return card;
}

LoadedModel::LoadedModel(OpenedModel opened, const ModelSettings& settings, const Observer& observer)
    : checkpoint_(std::move(opened.checkpoint)),
      placement_(checkpoint_, opened.model, settings.load, settings.drafts, workload_of(opened.model, settings),
                 observer) {
  const auto* reply = std::get_if<OneReply>(&settings.use);
  const auto* clients = std::get_if<ManyClients>(&settings.use);
  if (reply != nullptr) require_context(*reply, placement_);
  Engine& engine = placement_.load();

  GeneratorSettings generating{
      .card = model_card(checkpoint_, placement_, settings, opened.prompter.thinks()),
      .seed = settings.sampling.seed,
      .max_tokens = settings.max_tokens,
      .scheduler = {.cache = {.keeps_state = reply == nullptr},
                    .on_failure = observer.failed,
                    .speculation = settings.drafts.speculation.value_or(Speculation::automatic()),
                    .paces_prefill = clients != nullptr},
      .has_one_snapshot = std::holds_alternative<OneChat>(settings.use) && engine.recurrent()};
  generating.card.fills_middle = opened.prompter.fills_middle();
  if (clients != nullptr) {
    placement_.warm_up();
    share_among(*clients, engine, observer.note, generating);
  }
  generator_.emplace(engine, std::move(opened.prompter), std::move(generating));
  if (clients != nullptr) generator_->warm_up();
}

// Adds the queue, and the cache's tiers in RAM and on disk.
void LoadedModel::share_among(const ManyClients& clients, Engine& engine, const MessageSink& note,
                              GeneratorSettings& settings) {
  settings.scheduler.queue = clients.queue;
  settings.recent_prompts = std::make_shared<RecentPrompts>();
  CacheLimits& cache = settings.scheduler.cache;
  const bool shares_ram = placement_.backend().device().kind == DeviceKind::IntegratedGpu;
  const uint64_t free_ram = shares_ram ? spare_memory() : available_memory();
  cache.ram_bytes = cache_ram_bytes_ = clients.cache_ram.value_or(std::min(free_ram / 4, kLargestDefaultRam));
  if (clients.state_folder.empty()) return;

  const uint64_t disk_bytes = cache_disk_bytes_.emplace(clients.cache_disk.value_or(kDefaultDisk));
  const Digest identity = state_identity(checkpoint_, placement_, engine);
  cache.folder = &folder_.emplace(clients.state_folder, identity, note);
  settings.spellings = {clients.state_folder, identity, spelling_file_bytes(disk_bytes)};
  cache.disk_bytes = disk_bytes - settings.spellings.bytes;
}

std::shared_ptr<Generator> generator_of(const std::shared_ptr<LoadedModel>& model) {
  return {model, &model->generator()};
}

}  // namespace ridge
