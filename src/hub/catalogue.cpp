#include "hub/catalogue.h"

#include <algorithm>
#include <set>
#include <span>

#include "base/error.h"
#include "base/letter_case.h"
#include "base/printable.h"
#include "hub/file_names.h"
#include "hub/inventory.h"
#include "hub/lm_studio.h"
#include "hub/name_matching.h"
#include "hub/ollama_store.h"
#include "hub/selection.h"
#include "hub/store_files.h"

namespace ridge::hub {
namespace {

namespace fs = std::filesystem;
using Entries = std::vector<CatalogueEntry>;

constexpr size_t kLongestName = 4096;

// Of two models with one name, the first stays.
Entries stored_models(const MessageSink& problem) {
  Entries entries;
  try {
    add_entries(cached_models(), Store::HuggingFace, entries);
  } catch (const InputError& error) {
    if (problem) problem(error.message());
  }
  std::set<std::string> names;
  for (const CatalogueEntry& entry : entries) names.insert(lower_case(entry.name));
  for (const auto others : {ollama_models, lm_studio_models}) {
    for (CatalogueEntry& entry : others(problem)) {
      if (names.insert(lower_case(entry.name)).second) entries.push_back(std::move(entry));
    }
  }
  return entries;
}

// Ollama's copy of a model on the hub and the cache's differ only in "hf.co/", so that decides between them.
const CatalogueEntry* find_spelt(std::span<const CatalogueEntry> entries, std::string_view name) {
  const std::string folded = folded_name(name);
  const auto rank = [&](const CatalogueEntry& entry) {
    return entry.name == name ? 2 : ModelName::is_address(entry.name) == ModelName::is_address(name) ? 1 : 0;
  };
  const CatalogueEntry* best = nullptr;
  for (const CatalogueEntry& entry : entries) {
    if (folded_name(entry.name) == folded && (best == nullptr || rank(entry) > rank(*best))) best = &entry;
  }
  return best;
}

// Among the files of one repository, the one that a download of that name would choose.
const CatalogueEntry* find_in_repository(std::span<const CatalogueEntry> entries, std::string_view text) {
  try {
    const std::optional<ModelName> name = ModelName::parse(text);
    if (!name || name->revision != kMainBranch) return nullptr;
    std::vector<std::string> files;
    std::vector<const CatalogueEntry*> owners;
    for (const CatalogueEntry& entry : entries) {
      const bool has_file_name = entry.store == Store::HuggingFace || entry.store == Store::LmStudio;
      const std::string repository = lower_case(entry.name.substr(0, entry.name.find(':')));
      if (!has_file_name || !entry.alias_of.empty() || repository != lower_case(name->repository)) continue;
      if (std::error_code ignored; fs::is_directory(entry.path, ignored)) {
        files.insert(files.end(), {std::string(kConfigName), std::string(kWeightsName)});
      } else {
        files.push_back(entry.path.filename().string());
      }
      owners.resize(files.size(), &entry);
    }
    const std::vector<std::string> parts = choose_file(*name, files);
    return owners.at(std::ranges::find(files, parts.empty() ? kConfigName : parts[0]) - files.begin());
  } catch (const InputError&) {
    return nullptr;
  }
}

const CatalogueEntry* find_among(std::span<const CatalogueEntry> entries, std::string_view name) {
  if (name.size() > kLongestName) return nullptr;
  const CatalogueEntry* spelt = find_spelt(entries, name);
  return spelt != nullptr ? spelt : find_in_repository(entries, name);
}

CatalogueEntry path_entry(const fs::path& path) {
  CatalogueEntry entry{.name = path.string(), .path = path, .bytes = size_or_zero(path), .modified = modified_at(path)};
  for (const fs::path& file : store_entries(path, {}))
    entry.bytes += has_ending(file.string(), ".safetensors") ? size_or_zero(file) : 0;
  return entry;
}

std::vector<std::string> names_of(std::span<const CatalogueEntry> entries) {
  std::vector<std::string> names;
  for (const CatalogueEntry& entry : entries) names.push_back(entry.name);
  return names;
}

// One look at the disk, joined with the settings file.
class Survey {
 public:
  Survey(const SettingsFile& file, const MessageSink& problem) : file_(file), entries_(stored_models(problem)) {
    for (const SettingsFile::Section& section : file.sections) {
      const CatalogueEntry* named = is_alias(section.model) ? nullptr : find_among(entries_, section.model);
      targets_.push_back({named != nullptr ? named->name : section.model, file.existing_path(section.model)});
    }
    Entries aliases;
    for (const SettingsFile::Alias& alias : file.aliases) aliases.push_back(entry_of(alias));
    std::erase_if(entries_, [&](const CatalogueEntry& entry) { return is_alias(entry.name); });
    for (CatalogueEntry& entry : entries_) add_settings(entry);
    std::ranges::move(aliases, std::back_inserter(entries_));
    if (problem) report_idle_sections(problem);
  }

  Entries& entries() { return entries_; }

  // From each section that names the model or its file.
  void add_settings(CatalogueEntry& entry) const {
    for (size_t i = 0; i < targets_.size(); ++i) {
      if (!targets_[i].covers(entry)) continue;
      for (const StoredSetting& setting : file_.sections[i].settings) entry.set(setting);
    }
  }

 private:
  // What a section of the file is about.
  struct Target {
    std::string name;
    std::optional<fs::path> path;

    bool covers(const CatalogueEntry& entry) const {
      std::error_code ignored;
      return folded_name(name) == folded_name(entry.name) || (path && fs::equivalent(*path, entry.path, ignored));
    }
  };

  bool is_alias(std::string_view name) const {
    const std::string folded = folded_name(name);
    return std::ranges::any_of(file_.aliases, [&](const auto& alias) { return folded_name(alias.name) == folded; });
  }

  CatalogueEntry target_of(const SettingsFile::Alias& alias) const {
    if (const std::optional<fs::path> path = file_.existing_path(alias.target)) return path_entry(*path);
    if (const CatalogueEntry* stored = find_among(entries_, alias.target)) return *stored;
    const std::string target = printable(alias.target, kLongestName);
    const bool is_on_hub = ModelName::parse(alias.target).has_value();
    return {.name = alias.target,
            .store = is_on_hub ? Store::HuggingFace : Store::Path,
            .refusal =
                format_text("{}: {} stands for {}, which is not on this machine; {}", alias.place, alias.name, target,
                            is_on_hub ? format_text("`ridge pull {}` downloads it", target)
                                      : suggest_names(alias.target, names_of(entries_)))};
  }

  // It has its target's settings, and over them its own.
  CatalogueEntry entry_of(const SettingsFile::Alias& alias) const {
    CatalogueEntry entry = target_of(alias);
    add_settings(entry);
    CatalogueEntry own{.name = alias.name};
    add_settings(own);
    for (StoredSetting& setting : own.settings) entry.set(std::move(setting));
    entry.alias_of = std::exchange(entry.name, alias.name);
    return entry;
  }

  void report_idle_sections(const MessageSink& problem) const {
    for (size_t i = 0; i < targets_.size(); ++i) {
      const Target& target = targets_[i];
      if (target.path || is_alias(target.name) || find_among(entries_, target.name) != nullptr) continue;
      problem(format_text("{}: no model here is named {}; {}", file_.sections[i].place, printable(target.name),
                          suggest_names(target.name, names_of(entries_))));
    }
  }

  const SettingsFile& file_;
  Entries entries_;
  std::vector<Target> targets_;  // one for each section
};

// The user, unlike a request, may start a download. So the hub gets the name as it was typed, and may have a better
// match for it than the cache has.
CatalogueEntry as_typed(CatalogueEntry entry, std::string_view given) {
  if (entry.store != Store::HuggingFace) return entry;
  entry.refusal.clear();
  const std::optional<ModelName> name = ModelName::parse(given);
  if (entry.alias_of.empty() && name && entry.name.starts_with(name->repository)) entry.name = given;
  return entry;
}

// What looks like a file's name is left to be refused as a missing file.
void refuse_if_name(std::string_view given, std::span<const std::string> names) {
  const bool is_file =
      given == "-" || fs::path(given).has_parent_path() || has_ending(given, kGgufEnding) || is_hfq(given);
  const bool has_near = !near_names(given, names).empty();
  if (is_file || (given.find(':') == std::string_view::npos && !has_near)) return;
  throw InputError("{} does not exist, as a file or as a model on this machine; {}{}", printable(given),
                   suggest_names(given, names), has_near ? "" : ", and owner/repo[:quant] names one on Hugging Face");
}

}  // namespace

std::vector<CatalogueEntry> Catalogue::list(const MessageSink& problem) const {
  recent_->forget_all();  // so that a name means what the list says
  Entries entries = std::move(Survey(settings_, problem).entries());
  std::ranges::stable_sort(entries, {}, [](const CatalogueEntry& entry) { return lower_case(entry.name); });
  return entries;
}

std::optional<CatalogueEntry> Catalogue::find(std::string_view name) const {
  if (std::optional<CatalogueEntry> known = recent_->recall(name)) return known;
  Survey survey(settings_, {});
  const CatalogueEntry* entry = find_among(survey.entries(), name);
  if (entry == nullptr) return std::nullopt;
  if (entry->refusal.empty()) recent_->remember(name, *entry);
  return *entry;
}

CatalogueEntry Catalogue::resolve(std::string_view given) const {
  std::error_code ignored;
  const bool is_path = fs::exists(fs::symlink_status(given, ignored));
  if (is_path && settings_.sections.empty()) return path_entry(given);
  Survey survey(settings_, {});
  if (const CatalogueEntry* listed = is_path ? nullptr : find_among(survey.entries(), given)) {
    return as_typed(*listed, given);
  }
  CatalogueEntry entry = path_entry(given);
  if (!is_path && (ModelName::is_address(given) || ModelName::parse(given))) {
    entry = {.name = std::string(given), .store = Store::HuggingFace};
  } else if (!is_path) {
    refuse_if_name(given, names_of(survey.entries()));
  }
  survey.add_settings(entry);
  return entry;
}

}  // namespace ridge::hub
