#include "hub/inventory.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/letter_case.h"
#include "base/links.h"
#include "base/printable.h"
#include "base/setting.h"
#include "format/safetensors.h"
#include "hub/ascii.h"
#include "hub/cache.h"
#include "hub/file_names.h"
#include "hub/selection.h"
#include "hub/settings.h"
#include "hub/store_files.h"

namespace ridge::hub {
namespace {

namespace fs = std::filesystem;

bool is_model(const Choice& choice) { return choice.companion.empty(); }

std::string full_name(std::string_view repository, const Choice& choice, ptrdiff_t models) {
  if (choice.quant == kFolderQuant && models == 1) return std::string(repository);
  return format_text("{}:{}", repository, choice.quant);
}

bool has_all_weights(const fs::path& folder, const Choice& choice) {
  const auto has = [&](std::string_view path) {
    std::error_code ignored;
    return fs::exists(folder / path, ignored);
  };
  if (choice.quant != kFolderQuant) return std::ranges::all_of(choice.files, has);
  try {
    return has(kWeightsName) || std::ranges::all_of(shard_names(folder / kShardIndexName), has);
  } catch (const InputError&) {
    return false;
  }
}

// A model with its files in every cached commit of a branch.
struct Holding {
  Choice choice;
  fs::path path;  // of the newest whole copy
  std::vector<fs::path> files;
};

void add_holdings(const fs::path& folder, std::span<const std::string> files, std::vector<Holding>& found) {
  for (const Choice& choice : list_choices(files)) {
    auto same = std::ranges::find_if(found, [&](const Holding& held) { return held.choice.quant == choice.quant; });
    if (same == found.end()) same = found.insert(same, {choice});
    if (same->path.empty() && has_all_weights(folder, choice)) {
      same->path = choice.quant == kFolderQuant ? folder : file_in(folder, choice.files[0]);
    }
    for (const std::string& file : choice.files) same->files.push_back(folder / file);
  }
}

std::vector<Holding> holdings(const Cache& cache, std::string_view revision = kMainBranch) {
  std::vector<Holding> found;
  for (const std::string& commit : cache.history(revision))
    add_holdings(cache.snapshot(commit), cache.files(commit), found);
  return found;
}

// Revisions share the blobs of files that did not change.
uint64_t distinct_bytes(const std::vector<fs::path>& files) {
  std::set<FileIdentity> seen;
  uint64_t bytes = 0;
  for (const fs::path& file : files) {
    const std::optional<FileIdentity> identity = file_identity(file);
    if (identity && seen.insert(*identity).second) bytes += identity->bytes;
  }
  return bytes;
}

// A folder's files do not say that it is a drafter, but its repository's name does.
std::string companion_of(std::string_view repository, const Choice& choice) {
  if (choice.quant != kFolderQuant) return std::string(choice.companion);
  const std::string_view kind = companion_kind(file_name(repository), false);
  return std::string(std::ranges::count(kDrafterKinds, kind) > 0 ? kind : "");
}

std::vector<ListedModel> listed(std::string_view repository, const std::vector<Holding>& held) {
  const ptrdiff_t count = std::ranges::count_if(held, is_model, &Holding::choice);
  std::vector<ListedModel> models;
  models.reserve(held.size());
  for (const auto& [choice, path, files] : held) {
    models.push_back({full_name(repository, choice, count), distinct_bytes(files),
                      path.empty() ? Presence::Unfinished : Presence::Cached, path, companion_of(repository, choice)});
  }
  return models;
}

std::string names_of(const std::vector<Holding>& held) {
  std::string names;
  for (const Holding& holding : held) names += (names.empty() ? "" : ", ") + holding.choice.quant;
  return printable(names, 600);
}

ModelName require_repository(std::string_view text) {
  ModelName name = ModelName::require(text);
  if (name.quant.empty()) return name;
  throw InputError("this takes a whole repository; leave out :{}", printable(name.quant));
}

// Those that the name stands for, as when they were downloaded. Without a quantisation that is any model, or else any
// companion.
void keep_named(std::vector<Holding>& held, const ModelName& name) {
  if (name.quant.empty()) {
    if (std::ranges::none_of(held, is_model, &Holding::choice)) return;
    std::erase_if(held, [](const Holding& holding) { return !is_model(holding.choice); });
    return;
  }
  const auto is_spelt_so = [&](const Holding& holding) {
    return lower_case(holding.choice.quant) == lower_case(name.quant);
  };
  const bool has_exact = std::ranges::any_of(held, is_spelt_so);
  std::erase_if(held, [&](const Holding& holding) {
    return has_exact ? !is_spelt_so(holding) : !holding.choice.answers_to(name.quant);
  });
}

[[noreturn]] void refuse_absent(std::string_view model) {
  throw InputError("{} is not in {}; `ridge list` shows what is", printable(model), printable_path(cache_folder()));
}

}  // namespace

std::vector<ListedModel> cached_models() {
  std::vector<ListedModel> models;
  for (const std::string& repository : Cache::repositories(cache_folder())) {
    const Cache cache(cache_folder(), repository);
    std::ranges::move(listed(repository, holdings(cache)), std::back_inserter(models));
    if (const uint64_t bytes = distinct_bytes(cache.unfinished()); bytes > 0) {
      models.push_back({repository, bytes, Presence::Unfinished});
    }
  }
  std::ranges::stable_sort(models, {}, [](const ListedModel& model) { return lower_case(model.name); });
  return models;
}

std::vector<ListedModel> models_in(const fs::path& folder, std::string_view repository,
                                   std::span<const std::string> files) {
  std::vector<Holding> held;
  add_holdings(folder, files, held);
  return listed(repository, held);
}

void add_entries(std::span<const ListedModel> models, Store store, std::vector<CatalogueEntry>& entries) {
  for (const ListedModel& model : models) {
    if (model.presence != Presence::Cached || !model.companion.empty()) continue;
    entries.push_back({model.name, store, model.path, model.bytes, modified_at(model.path)});
  }
}

std::vector<ListedModel> offered_models(std::string_view repository, const DownloadHooks& hooks) {
  const ModelName given = require_repository(repository);
  const std::string& name = given.repository;
  if (offline()) throw InputError("only the hub knows what {} offers; unset HF_HUB_OFFLINE", name);
  const Listing listing = Repository(name, hooks.note, hooks.waiting).list(given.revision);
  std::map<std::string, uint64_t> sizes;
  for (const RemoteFile& file : listing.files) sizes[file.path] = file.size;
  const std::vector<Choice> choices = list_choices(listing.paths());
  if (choices.empty()) refuse_empty(name);

  const std::vector<Holding> held = holdings(Cache(cache_folder(), name), given.revision);
  const ptrdiff_t count = std::ranges::count_if(choices, is_model);
  std::vector<ListedModel> models;
  for (const Choice& choice : choices) {
    ListedModel& model = models.emplace_back(
        ListedModel{.name = full_name(name, choice, count), .companion = companion_of(name, choice)});
    for (const std::string& file : choice.files) model.bytes += sizes[file];
    for (const Holding& holding : held) {
      const bool both_folders = choice.quant == kFolderQuant && holding.choice.quant == kFolderQuant;
      if (!both_folders && holding.choice.files[0] != choice.files[0]) continue;
      model.presence = holding.path.empty() ? Presence::Unfinished : Presence::Cached;
      model.path = holding.path;
    }
  }
  std::ranges::stable_sort(models, {},
                           [](const ListedModel& model) { return std::pair(!model.companion.empty(), model.bytes); });
  return models;
}

bool is_in_cache(std::string_view model) {
  const std::optional<ModelName> name = ModelName::parse(model);
  if (!name) return false;
  const Cache cache(cache_folder(), name->repository);
  std::vector<Holding> held = holdings(cache, name->revision);
  keep_named(held, *name);
  return !held.empty() || (name->quant.empty() && !cache.unfinished().empty());
}

uint64_t remove_model(std::string_view model) {
  const ModelName name = ModelName::require(model);
  const Cache cache(cache_folder(), name.repository);
  std::vector<Holding> held = holdings(cache, name.revision);
  keep_named(held, name);
  std::vector<fs::path> files;
  if (name.quant.empty()) files = cache.unfinished();
  if (held.size() > 1) {
    throw InputError("{} stands for several cached models ({}); name one after the colon, or remove them with {}",
                     printable(model), names_of(held), Setting::RemoveAll);
  }
  if (!held.empty()) files.insert(files.end(), held[0].files.begin(), held[0].files.end());
  if (files.empty()) refuse_absent(model);
  return cache.remove(files);
}

uint64_t remove_repository(std::string_view repository) {
  const Cache cache(cache_folder(), require_repository(repository).repository);
  if (!cache.exists()) refuse_absent(repository);
  return cache.remove_all();
}

}  // namespace ridge::hub
