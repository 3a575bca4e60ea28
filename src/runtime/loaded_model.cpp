#include "runtime/loaded_model.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/printable.h"
#include "base/utf8.h"
#include "runtime/state_identity.h"

namespace ridge {
namespace {

constexpr uint32_t kRoomForReply = 4096;  // after a prompt that outgrows the default context

// For the embeddings of recent images: about a dozen screenshots of a large model.
constexpr uint64_t kMostForImages = uint64_t{512} << 20;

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
  Wish context{default_context(model.trained_context)};
  const auto* clients = std::get_if<ManyClients>(&settings.use);
  if (clients == nullptr) return {.context = context, .snapshots = 1};
  context.needed = clients->needed_context;
  return {.context = context, .sequences = clients->parallel, .shares_pages = true, .cache_bytes = clients->cache_vram};
}

std::optional<TowerWish> tower_wish(const std::optional<OpenedTower>& opened, const ModelSettings& settings) {
  if (!opened) return std::nullopt;
  TowerWish wish{opened->tower, opened->is_required};
  if (const auto* clients = std::get_if<ManyClients>(&settings.use); clients != nullptr && clients->image_tokens > 0) {
    wish.tower.geometry.most_tokens = clients->image_tokens;
    wish.is_required = true;
    wish.may_shrink = false;
  }
  return wish;
}

// What may differ between two loads of a model and would change the meaning of its state.
std::string arithmetic_of(const Placement& placement) {
  std::string text = format_text("{} {}", placement.backend().device().name, placement.cpu_layers());
  for (const std::string& layout : placement.state_layouts()) text += " " + layout;
  return text;
}

std::string describe_cache(const Placement& placement, const CacheSpace& space) {
  const Capacity& capacity = placement.load_options().capacity;
  const bool is_recurrent = placement.plan().state().recurrent_bytes_per_slot > 0;
  return format_text("{} requests at once share {} tokens{}; the cache may take {} of RAM{}", capacity.spans,
                     uint64_t{capacity.pages} * kPageTokens,
                     is_recurrent ? format_text(" and {} recurrent states", capacity.slots) : "",
                     format_bytes(space.ram()->limit()),
                     space.directory() ? format_text(" and {} of disk", format_bytes(space.disk_bytes())) : "");
}

SightOptions sight_options(const Placement& placement, const OpenedTower& opened, const ModelSettings& settings) {
  const auto* clients = std::get_if<ManyClients>(&settings.use);
  const bool is_saved = clients != nullptr && clients->cache.directory();
  return {
      .identity = [&placement,
                   file = is_saved ? opened.file : nullptr] { return tower_identity(*placement.tower(), file.get()); },
      .memory_limit = placement.load_options().memory_limit,
      .cache_bytes = std::min(kMostForImages, clients != nullptr ? clients->cache.ram()->limit() / 4 : UINT64_MAX)};
}

std::shared_ptr<Traffic> traffic_of(const Placement& placement) {
  std::set<std::string> names;
  for (const GroupMember& member : placement.devices()) {
    const DeviceInfo device = member.backend->device();
    names.insert(device.pci_address.empty() ? device.name : device.pci_address);
  }
  return Traffic::on(names);
}

void require_context(const OneReply& reply, const Placement& placement) {
  const uint32_t context = placement.load_options().capacity.context;
  if (reply.prompt_tokens <= context) return;
  throw ContextTooLong("the prompt has {} tokens but memory allows a context of {}; shorten it or use a smaller model",
                       reply.prompt_tokens, context);
}

}  // namespace

ModelCard model_card(const Placement& placement, const ModelSettings& settings, bool thinks) {
  const Model& model = placement.model();
  const auto sampling = [&](const SamplingDefaults& mode) {
    return sampling_settings(model, settings.sampling, thinks ? mode : model.sampling);
  };
  return {.name = unicode::as_utf8(settings.name),
          .architecture = model.architecture,
          .parameters = model.parameters,
          .loaded_bytes = placement.memory().total(),
          .on_gpu = placement.backend().device().kind != DeviceKind::Cpu,
          .context = placement.load_options().capacity.context,
          .thinks = thinks,
          .thinking_sampling = sampling(model.thinking_sampling),
          .direct_sampling = sampling(model.direct_sampling)};
}

Placement place_model(const OpenedModel& opened, const ModelSettings& settings, const Observer& observer) {
  return {opened.checkpoint,
          opened.model,
          settings.load,
          settings.drafts,
          workload_of(opened.model, settings),
          observer,
          tower_wish(opened.tower, settings)};
}

LoadedModel::LoadedModel(OpenedModel opened, const ModelSettings& settings, const Observer& observer)
    : placement_(place_model(opened, settings, observer)), checkpoint_(std::move(opened.checkpoint)) {
  const auto* reply = std::get_if<OneReply>(&settings.use);
  const auto* clients = std::get_if<ManyClients>(&settings.use);
  if (reply != nullptr) require_context(*reply, placement_);
  Engine& engine = placement_.load();

  GeneratorSettings generating{
      .card = model_card(placement_, settings, opened.prompter.thinks()),
      .seed = settings.sampling.seed,
      .max_tokens = settings.max_tokens,
      .scheduler = {.cache = {.keeps_state = reply == nullptr},
                    .on_failure = observer.failed,
                    .on_idle = observer.idle,
                    .speculation = settings.drafts.speculation.value_or(Speculation::automatic()),
                    .paces_prefill = clients != nullptr},
      .has_one_snapshot = std::holds_alternative<OneChat>(settings.use) && engine.recurrent()};
  generating.card.fills_middle = opened.prompter.fills_middle();
  if (clients != nullptr) {
    kept_ = clients->kept ? clients->kept : std::make_shared<KeptState>();
    const bool shares_ram = std::ranges::any_of(placement_.devices(), [](const GroupMember& member) {
      return member.backend->device().kind == DeviceKind::IntegratedGpu;
    });
    clients->cache.follow_free_ram(shares_ram ? DeviceKind::IntegratedGpu : placement_.backend().device().kind);
    warm_up(clients->cache, engine, opened.prompter.tokenizer(), observer.note);
    share_among(*clients, generating);
  }
  const std::optional<PlacedTower>& placed = placement_.tower();
  opened.prompter.see_with(placed ? std::optional(placed->tower.geometry) : std::nullopt);
  if (placed) {
    if (opened.tower->file && !opened.tower->is_required)
      observer.note(format_text("using the vision tower {}", printable_path(opened.tower->path)));
    sight_.emplace(*placed, placement_.backend(), engine.store().program,
                   sight_options(placement_, *opened.tower, settings));
    generating.card.sees = opened.prompter.sees();
    generating.sight = &*sight_;
    generating.scheduler.limit_memory = std::bind_front(&Sight::limit_memory, &*sight_);
  }
  generator_.emplace(engine, std::move(opened.prompter), std::move(generating));
}

// Does what a model's first load on a device must, and its reloads need not. They find their kernels in the driver's
// cache as they need them, and do not read every weight again to name the saved state.
void LoadedModel::warm_up(const CacheSpace& space, Engine& engine, const Tokenizer& tokenizer,
                          const MessageSink& note) {
  if (!kept_->grammars) kept_->grammars.emplace(tokenizer);
  const std::string device = arithmetic_of(placement_);
  if (kept_->device == device) return;
  placement_.warm_up();
  kept_->device.clear();
  kept_->cache = {};
  kept_->drafts.reset();
  SpellingFile spellings;
  if (const std::shared_ptr<StateDirectory>& directory = space.directory()) {
    const Digest identity = state_identity(checkpoint_, placement_, engine);
    kept_->folder.emplace(directory, identity, note);
    spellings = spelling_file(directory->path(), identity, space.disk_bytes());
  }
  kept_->spellings = std::make_shared<Spellings>(tokenizer, std::move(spellings));
  kept_->device = device;
  note(describe_cache(placement_, space));
}

// Adds the queue, the cache's tiers in RAM and on disk, and what earlier loads have left.
void LoadedModel::share_among(const ManyClients& clients, GeneratorSettings& settings) {
  const CacheSpace& space = clients.cache;
  settings.spellings = kept_->spellings;
  settings.grammars = kept_->grammars;
  settings.recent_prompts = kept_->recent_prompts;
  settings.scheduler.queue = clients.queue;
  settings.scheduler.traffic = traffic_of(placement_);
  const bool has_drafter = placement_.drafter() != nullptr;
  if (has_drafter && !kept_->drafts) kept_->drafts = draft_state_format(placement_, kept_->folder.has_value());
  settings.scheduler.cache = {
      .ram_bytes = space.ram()->limit(),
      .disk_bytes = kept_->folder ? space.disk_bytes() - spelling_files_bytes(space.disk_bytes()) : 0,
      .folder = kept_->folder ? &*kept_->folder : nullptr,
      .shared_ram = space.ram(),
      .parked = &kept_->cache,
      .drafts = has_drafter ? *kept_->drafts : DraftStateFormat()};
}

}  // namespace ridge
