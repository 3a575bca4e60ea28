#pragma once

// The models that the cache holds, and those that a repository offers.

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hub/catalogue_entry.h"
#include "hub/hub.h"

namespace ridge::hub {

enum class Presence { Absent, Unfinished, Cached };

struct ListedModel {
  std::string name;  // owner/repo[:quant], as other commands take it
  uint64_t bytes = 0;
  Presence presence = Presence::Absent;
  std::filesystem::path path;  // if it is cached
  std::string companion;       // "mtp", "mmproj" or the like; empty for a model
};

// By name. A repository's files that are still on their way make one entry, since only the hub knows their names.
std::vector<ListedModel> cached_models();

// What a plain copy of a repository holds. `files` are relative to the folder.
std::vector<ListedModel> models_in(const std::filesystem::path& folder, std::string_view repository,
                                   std::span<const std::string> files);

// Adds the whole models, and neither companions nor what has yet to arrive.
void add_entries(std::span<const ListedModel> models, Store store, std::vector<CatalogueEntry>& entries);

// Asks the hub. Smallest first, and models before their companions.
std::vector<ListedModel> offered_models(std::string_view repository, const DownloadHooks& hooks);

// Whether remove_model would find anything of that name.
bool is_in_cache(std::string_view model);

// Both return the bytes freed. Files that another model or branch uses stay, unless the whole repository goes.
uint64_t remove_model(std::string_view model);
uint64_t remove_repository(std::string_view repository);

}  // namespace ridge::hub
