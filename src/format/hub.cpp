#include "format/hub.h"

#include <algorithm>

#include "base/printable.h"
#include "format/hub/cache.h"
#include "format/hub/selection.h"
#include "format/hub/settings.h"
#include "format/safetensors.h"

namespace ridge {
namespace hub {
namespace {

namespace fs = std::filesystem;

bool contains(const std::vector<std::string>& paths, std::string_view path) {
  return std::ranges::find(paths, path) != paths.end();
}

struct Cached {
  fs::path path;
  bool complete = false;  // if not, the weights are there, but the repository may have more sidecars
};

std::optional<Cached> find_cached(const ModelName& name, const Cache& cache, const std::string& commit) {
  const fs::path folder = cache.snapshot(commit);
  const std::vector<std::string> paths = cache.files(commit);
  const auto has = [&](std::string_view path) { return contains(paths, path); };
  try {
    if (const std::vector<std::string> parts = choose_file(name, paths); !parts.empty()) {
      return std::ranges::all_of(parts, has) ? std::optional(Cached{folder / parts[0], true}) : std::nullopt;
    }
    if (!has(kWeightsName) && !std::ranges::all_of(shard_names(folder / kShardIndexName), has)) return std::nullopt;
  } catch (const InputError&) {
    return std::nullopt;  // the hub may have what the cache lacks
  }
  const auto settled = [&](std::string_view path) { return has(path) || cache.known_absent(commit, path); };
  return Cached{folder, std::ranges::all_of(kSidecars, settled)};
}

// The best that the cache can do without the hub.
std::optional<Cached> find_fallback(const ModelName& name, const Cache& cache) {
  for (const std::string& commit : cache.main_history()) {
    if (std::optional<Cached> cached = find_cached(name, cache, commit)) return cached;
  }
  return std::nullopt;
}

fs::path download(const ModelName& name, const Cache& cache, const ProgressCallback& progress) {
  const Repository repository(name.repository);
  const Listing listing = repository.list_main_branch();
  const std::vector<std::string> paths = listing.paths();
  const auto store = [&](const std::vector<std::string>& wanted) {
    std::vector<RemoteFile> files;
    for (const std::string& path : wanted) {
      const auto file = std::ranges::find(listing.files, path, &RemoteFile::path);
      if (file == listing.files.end()) {
        throw InputError("{} lacks its file {}; use another repository", name.repository, printable(path));
      }
      if (file->hash.empty()) repository.refuse_access();
      files.push_back(*file);
    }
    cache.require_room(listing.commit, files);
    for (const RemoteFile& file : files) cache.store(repository, listing.commit, file, progress);
  };

  const fs::path folder = cache.snapshot(listing.commit);
  const std::vector<std::string> parts = choose_file(name, paths);
  if (!parts.empty()) {
    store(parts);
  } else {
    for (const std::string_view sidecar : kSidecars) {
      contains(paths, sidecar) ? store({std::string(sidecar)}) : cache.store_absence(listing.commit, sidecar);
    }
    const bool sharded = !contains(paths, kWeightsName);
    store({std::string(sharded ? kShardIndexName : kWeightsName)});
    if (sharded) store(shard_names(folder / kShardIndexName));
  }
  cache.store_main_commit(listing.commit);
  return parts.empty() ? folder : folder / parts[0];
}

fs::path locate(const ModelName& name, const ProgressCallback& progress) {
  const Cache cache(cache_folder(), name.repository);
  if (const std::optional<std::string> commit = cache.main_commit()) {
    const std::optional<Cached> cached = find_cached(name, cache, *commit);
    if (cached && cached->complete) return cached->path;
  }
  const std::optional<Cached> fallback = find_fallback(name, cache);
  if (offline()) {
    if (fallback) return fallback->path;
    throw InputError("{}{} is neither a path here nor in {}; unset HF_HUB_OFFLINE to download it", name.repository,
                     name.quant.empty() ? "" : ':' + printable(name.quant), printable_path(cache_folder()));
  }
  try {
    return download(name, cache, progress);
  } catch (const Error&) {
    // No network, no access any more, or a cache that is read-only.
    if (fallback) return fallback->path;
    throw;
  }
}

}  // namespace
}  // namespace hub

std::filesystem::path locate_model(std::string_view model, const ProgressCallback& progress) {
  const std::optional<hub::ModelName> name = hub::ModelName::parse(model);
  if (std::error_code ignored; !name || exists(std::filesystem::symlink_status(model, ignored))) return model;
  return hub::locate(*name, progress);
}

std::filesystem::path pull_model(std::string_view model, const ProgressCallback& progress) {
  const hub::ModelName name = hub::ModelName::require(model);
  if (hub::offline()) return hub::locate(name, progress);
  return hub::download(name, hub::Cache(hub::cache_folder(), name.repository), progress);
}

}  // namespace ridge
