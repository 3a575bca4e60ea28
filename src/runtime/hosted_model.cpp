#include "runtime/hosted_model.h"

#include <set>
#include <utility>

#include "base/resources.h"
#include "base/write_time.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

Digest with_file(const Digest& stamp, const fs::path& file) {
  return stamp.then(format_text("{} {}", file.string(), write_time(file).time_since_epoch().count()));
}

// A Hugging Face folder also has its tokenizer and template in files that are not kept mapped.
Digest with_folder(Digest stamp, const fs::path& folder) {
  std::error_code ignored;
  for (const fs::path& file : std::set<fs::path>(fs::directory_iterator(folder, ignored), {}))
    stamp = with_file(stamp, file);
  return stamp;
}

// The vision tower, and drafters that were found beside the model, are not open yet.
Digest with_companions(Digest stamp, const DraftSettings& drafts, const TowerSettings& tower) {
  std::error_code ignored;
  const std::vector<fs::path> named{tower.file};
  for (const auto* paths : {&drafts.nearby_heads, &drafts.nearby_drafters, &tower.nearby, &named}) {
    for (const fs::path& path : *paths) stamp = with_folder(with_file(stamp, fs::canonical(path, ignored)), path);
  }
  return stamp;
}

Leeway leeway_of(const ModelSettings& settings) {
  if (std::get<ManyClients>(settings.use).cache_vram > 0) return {};
  return {.has_spare_cache = true, .shortens_context = !settings.load.context};
}

}  // namespace

bool Residence::has_failed() const {
  return generator != nullptr ? generator->status().state == Scheduler::State::Failed : embedder->has_failed();
}

HostedModel::Files HostedModel::open(const ModelRecipe& recipe) {
  recipe.entry.require_usable();
  Checkpoint checkpoint = Checkpoint::open(recipe.entry.path);
  DraftSettings drafts = model_kind(checkpoint) == ModelKind::Chat ? recipe.open_drafts(checkpoint) : DraftSettings();
  const Digest stamp = with_companions(with_folder(files_.stamp(), checkpoint.path()), drafts, recipe.tower);
  if (std::exchange(stamp_, stamp) != stamp) {
    prompter_.reset();
    alone_.reset();
    kept_ = std::make_shared<KeptState>();
  }
  return {std::move(checkpoint), std::move(drafts)};
}

OpenedModel HostedModel::open_chat(Checkpoint checkpoint, const ModelRecipe& recipe, const MessageSink& note) {
  OpenedModel opened =
      prompter_ ? OpenedModel(std::move(checkpoint), *prompter_) : OpenedModel(std::move(checkpoint), recipe.chat);
  if (!prompter_) prompter_.emplace(opened.prompter);
  opened.add_tower(recipe.tower, note);
  return opened;
}

ModelSettings HostedModel::settings_for(const ModelRecipe& recipe, const Allowance& allowance) const {
  ModelSettings settings = recipe.settings;
  if (!allowance.devices.empty()) settings.load.name_devices(allowance.devices);
  auto& clients = std::get<ManyClients>(settings.use);
  clients.needed_context = allowance.needed_context;
  // The share that it is allowed has room for the tower which it would have alone.
  if (allowance.is_a_share && alone_) clients.image_tokens = alone_->image_tokens;
  clients.kept = kept_;
  return settings;
}

MemoryFootprint HostedModel::measure(const ModelRecipe& recipe,
                                     const std::function<uint64_t(const DeviceChoice&)>& reclaimable) {
  const FileGroup::Scope scope(files_);
  auto [checkpoint, drafts] = open(recipe);
  if (alone_) return *alone_;
  ModelSettings settings = settings_for(recipe, {});
  settings.load.device.reclaimable_bytes = reclaimable;
  if (model_kind(checkpoint) != ModelKind::Chat)
    return *(alone_ = footprint_of(*plan_embedder(checkpoint, settings, {}), {}));
  const OpenedModel opened = open_chat(std::move(checkpoint), recipe, Observer().note);
  settings.drafts = std::move(drafts);
  return *(alone_ = footprint_of(place_model(opened, settings, {}), leeway_of(settings)));
}

Residence HostedModel::load(const ModelRecipe& recipe, const Allowance& allowance, const Observer& observer) {
  const FileGroup::Scope scope(files_);
  auto [checkpoint, drafts] = open(recipe);
  ModelSettings settings = settings_for(recipe, allowance);
  Residence residence{model_kind(checkpoint)};
  if (residence.kind == ModelKind::Chat) {
    settings.drafts = std::move(drafts);
    chat_ = std::make_unique<LoadedModel>(open_chat(std::move(checkpoint), recipe, observer.note), settings, observer);
    residence.generator = &chat_->generator();
    residence.card = residence.generator->card();
    residence.footprint = footprint_of(chat_->placement(), leeway_of(settings));
  } else {
    embedder_ = std::make_unique<Embedder>(checkpoint, settings, observer);
    residence.embedder = embedder_.get();
    residence.card = embedder_->card();
    residence.footprint = footprint_of(embedder_->placement(), {});
  }
  if (!allowance.is_a_share) alone_ = residence.footprint;
  return residence;
}

void HostedModel::close() {
  if (chat_) chat_->generator().close(std::chrono::seconds(0));
  if (embedder_) embedder_->close();
}

uint64_t HostedModel::park() {
  if (!chat_) return 0;
  // Unless the cache is parked, the next load must look for what is on disk anew.
  const std::string device = std::exchange(kept_->device, {});
  if (chat_->generator().status().state == Scheduler::State::Failed) return 0;
  kept_->cache = chat_->generator().scheduler().park();
  kept_->device = device;
  return kept_->cache.lost_bytes;
}

void HostedModel::unload() {
  chat_.reset();
  embedder_.reset();
  return_free_memory();
}

}  // namespace ridge
