#include "hub/hub.h"

#include <algorithm>

#include "base/mapped_file.h"
#include "base/printable.h"
#include "format/safetensors.h"
#include "hub/cache.h"
#include "hub/drafters.h"
#include "hub/file_names.h"
#include "hub/headers.h"
#include "hub/projectors.h"
#include "hub/selection.h"
#include "hub/settings.h"
#include "hub/store_files.h"

namespace ridge {
namespace hub {
namespace {

namespace fs = std::filesystem;

// Fewer bytes than this arrive as quickly as a header would.
constexpr uint64_t kWorthChecking = 1 << 20;

bool contains(const std::vector<std::string>& paths, std::string_view path) {
  return std::ranges::find(paths, path) != paths.end();
}

bool describes_tower(const fs::path& folder) {
  try {
    return MappedFile(folder / kConfigName).text().find(R"("vision_config")") != std::string_view::npos;
  } catch (const InputError&) {
    return false;  // opening the model reports it
  }
}

struct Cached {
  fs::path path;
  bool settled = false;  // if not, the weights are there, but the hub may have more sidecars or a better match
};

// The search for one model, in the cache and on the hub.
class Search {
 public:
  Search(ModelName name, Wanted wanted, const DownloadHooks& hooks)
      : name_(std::move(name)), wanted_(wanted), hooks_(hooks), cache_(cache_folder(), name_.repository) {}

  // Gives `use` the model's path in the cache, unless the hub has to be asked.
  template <class Use, class Ask>
  auto from_cache_or_hub(const Use& use, const Ask& ask_hub) const {
    if (const std::optional<std::string> commit = cache_.commit_of(name_.revision)) {
      const std::optional<Cached> cached = find_cached(*commit);
      if (cached && cached->settled) return use(cached->path);
    }
    if (offline()) return use(require_cached());
    try {
      return ask_hub();
    } catch (const Error& error) {
      // No network, no access any more, or a cache that is read-only.
      const std::optional<Cached> fallback = find_fallback();
      if (!fallback) throw;
      if (hooks_.note)
        hooks_.note(Message::format("using {}, since {}", fallback->path.string(), error.message().cause()));
      return use(fallback->path);
    }
  }

  // The best that the cache can do without the hub.
  std::optional<Cached> find_fallback() const {
    for (const std::string& commit : cache_.history(name_.revision)) {
      if (std::optional<Cached> cached = find_cached(commit)) return cached;
    }
    return std::nullopt;
  }

  fs::path require_cached() const {
    if (const std::optional<Cached> cached = find_fallback()) return cached->path;
    throw InputError("{}{} is neither a path here nor in {}; unset HF_HUB_OFFLINE to download it", name_.repository,
                     name_.quant.empty() ? "" : ':' + printable(name_.quant), printable_path(cache_folder()));
  }

  RemoteModel find_remote() const {
    Repository repository(name_.repository, hooks_.note, hooks_.waiting);
    Listing listing = repository.list(name_.revision);
    std::vector<std::string> parts = choose_file(name_, listing.paths(), wanted_);
    return {std::move(repository), std::move(listing), std::move(parts)};
  }

  Checkpoint read_remote_headers() const {
    const RemoteModel model = find_remote();
    check_settings(model);
    return read_headers(model);
  }

  // Refuses what would be downloaded in vain.
  void check(const RemoteModel& model) const {
    const std::vector<RemoteFile> weights = model.weights();
    const uint64_t missing = cache_.missing_bytes(model.listing.commit, weights);
    if (missing > 0) check_settings(model);
    if (!model.parts.empty()) cache_.require_room(model.listing.commit, weights);
    if (missing > kWorthChecking && hooks_.check_headers) hooks_.check_headers(read_headers(model));
  }

  fs::path download(const RemoteModel& model) const {
    const std::string& commit = model.listing.commit;
    const std::vector<std::string> paths = model.listing.paths();
    const auto store = [&](const std::vector<std::string>& wanted) {
      const std::vector<RemoteFile> files = model.files(wanted);
      cache_.require_room(commit, files);
      for (const RemoteFile& file : files) cache_.store(model.repository, commit, file, hooks_.progress);
    };

    const fs::path folder = cache_.snapshot(commit);
    if (!model.parts.empty()) {
      store(model.parts);
      for (const std::string& better : better_matches(name_, model.parts[0], wanted_)) {
        if (!contains(paths, better)) cache_.store_absence(commit, better);
      }
    } else {
      for (const std::string_view sidecar : kSidecars) {
        contains(paths, sidecar) ? store({std::string(sidecar)}) : cache_.store_absence(commit, sidecar);
      }
      const bool sharded = !contains(paths, kWeightsName);
      store({std::string(sharded ? kShardIndexName : kWeightsName)});
      if (sharded) store(shard_names(folder / kShardIndexName));
    }
    cache_.store_commit(name_.revision, commit);
    fs::path path = model.parts.empty() ? folder : file_in(folder, model.parts[0]);
    if (wanted_ == Wanted::Model && (model.parts.empty() || !is_companion(model.parts[0], paths))) {
      fetch_projector(model, path, cache_, hooks_);
      if (hooks_.note) offer_drafters(model, cache_, hooks_.note);
    }
    return path;
  }

 private:
  void check_settings(const RemoteModel& model) const {
    if (model.parts.empty() && hooks_.check_settings) hooks_.check_settings(read_settings(model));
  }

  std::optional<Cached> find_cached(const std::string& commit) const {
    const fs::path folder = cache_.snapshot(commit);
    const std::vector<std::string> paths = cache_.files(commit);
    const auto has = [&](std::string_view path) { return contains(paths, path); };
    const auto known = [&](std::string_view path) { return has(path) || cache_.known_absent(commit, path); };
    try {
      if (const std::vector<std::string> parts = choose_file(name_, paths, wanted_); !parts.empty()) {
        if (!std::ranges::all_of(parts, has)) return std::nullopt;
        return Cached{file_in(folder, parts[0]), std::ranges::all_of(better_matches(name_, parts[0], wanted_), known)};
      }
      if (!has(kWeightsName) && !std::ranges::all_of(shard_names(folder / kShardIndexName), has)) return std::nullopt;
    } catch (const InputError&) {
      return std::nullopt;  // the hub may have what the cache lacks
    }
    // Too few folders have a packing file to ask the hub about it alone.
    const auto settled = [&](std::string_view path) {
      const bool is_for_images = std::ranges::count(kImageSidecars, path) > 0;
      return known(path) || path == kPackingName || (is_for_images && !describes_tower(folder));
    };
    // Nor is the hub asked whether a model that generates text is one of sentence-transformers'.
    const bool generates = std::filesystem::exists(folder / "generation_config.json");
    const auto needed = std::span(kSidecars).first(kSidecars.size() - (generates ? kSentenceSidecars : 0));
    return Cached{folder, std::ranges::all_of(needed, settled)};
  }

  ModelName name_;
  Wanted wanted_;
  const DownloadHooks& hooks_;
  Cache cache_;
};

// Nothing for a local path.
std::optional<ModelName> name_on_hub(std::string_view model) {
  if (std::error_code ignored; exists(fs::symlink_status(model, ignored))) return std::nullopt;
  return ModelName::is_address(model) ? ModelName::require(model) : ModelName::parse(model);
}

}  // namespace
}  // namespace hub

std::filesystem::path locate_model(std::string_view model, Wanted wanted, const DownloadHooks& hooks) {
  const std::optional<hub::ModelName> name = hub::name_on_hub(model);
  if (!name) return model;
  const hub::Search search(*name, wanted, hooks);
  return search.from_cache_or_hub([](const std::filesystem::path& path) { return path; },
                                  [&] {
                                    const hub::RemoteModel remote = search.find_remote();
                                    search.check(remote);
                                    return search.download(remote);
                                  });
}

std::filesystem::path locate_cached(std::string_view model, Wanted wanted) {
  const std::optional<hub::ModelName> name = hub::name_on_hub(model);
  if (!name) return model;
  const DownloadHooks hooks;
  if (const auto cached = hub::Search(*name, wanted, hooks).find_fallback()) return cached->path;
  throw InputError("{} is neither a path here nor in the cache; download it with `ridge pull`", printable(model));
}

Checkpoint open_without_download(std::string_view model, Wanted wanted, const DownloadHooks& hooks) {
  const std::optional<hub::ModelName> name = hub::name_on_hub(model);
  if (!name) return Checkpoint::open(model);
  const hub::Search search(*name, wanted, hooks);
  return search.from_cache_or_hub(Checkpoint::open, [&] { return search.read_remote_headers(); });
}

PulledFile pull_model(std::string_view model, const DownloadHooks& hooks) {
  const hub::Search search(hub::ModelName::require(model), Wanted::Model, hooks);
  if (hub::offline()) {
    const std::filesystem::path path = search.require_cached();
    return {path, !is_directory(path) && !hub::companion_kind(path.filename().string(), true).empty()};
  }
  const hub::RemoteModel remote = search.find_remote();
  const bool is_companion = !remote.parts.empty() && hub::is_companion(remote.parts[0], remote.listing.paths());
  if (!is_companion) search.check(remote);
  return {search.download(remote), is_companion};
}

}  // namespace ridge
