#include "hub/lm_studio.h"

#include <algorithm>

#include "base/error.h"
#include "base/user_folders.h"
#include "format/json.h"
#include "hub/ascii.h"
#include "hub/inventory.h"
#include "hub/store_files.h"

namespace ridge::hub {
namespace {

namespace fs = std::filesystem;

// Empty if LM Studio has not written the file, or has left it damaged.
std::string text_or_nothing(const fs::path& path) {
  try {
    return read_store_file(path);
  } catch (const InputError&) {
    return "";
  }
}

// Where the user has moved the models to, if anywhere.
fs::path chosen_folder(const fs::path& settings_file) {
  Metadata settings;
  if (!flatten_json(text_or_nothing(settings_file), "", settings)) return {};
  const auto found = settings.entries().find("downloadsFolder");
  const auto* folder = found == settings.entries().end() ? nullptr : std::get_if<std::string_view>(&found->second);
  return folder == nullptr ? fs::path() : *folder;
}

std::vector<fs::path> model_folders() {
  const fs::path home = home_folder();
  if (home.empty()) return {};
  const std::string pointer = text_or_nothing(home / ".lmstudio-home-pointer");
  std::vector<fs::path> folders;
  for (const fs::path& own : {fs::path(trimmed(pointer)), home / ".lmstudio", home / ".cache" / "lm-studio"}) {
    if (own.empty()) continue;
    for (const fs::path& folder : {chosen_folder(own / "settings.json"), own / "models"}) {
      if (folder.is_absolute() && std::ranges::count(folders, folder) == 0) folders.push_back(folder);
    }
  }
  return folders;
}

// A repository's files, and those one folder down, where large quantisations lie.
std::vector<std::string> files_of(const fs::path& repository, const MessageSink& problem) {
  std::vector<std::string> files;
  const auto add = [&](const fs::path& path) {
    if (size_or_zero(path) > 0) files.push_back(path.lexically_relative(repository).generic_string());
  };
  for (const fs::path& path : store_entries(repository, problem)) {
    add(path);
    std::ranges::for_each(store_entries(path, problem), add);
  }
  return files;
}

}  // namespace

std::vector<CatalogueEntry> lm_studio_models(const MessageSink& problem) {
  std::vector<CatalogueEntry> entries;
  for (const fs::path& folder : model_folders()) {
    for (const fs::path& owner : store_entries(folder, problem)) {
      for (const fs::path& repository : store_entries(owner, problem)) {
        const std::string name = (owner.filename() / repository.filename()).generic_string();
        add_entries(models_in(repository, name, files_of(repository, problem)), Store::LmStudio, entries);
      }
    }
  }
  return entries;
}

}  // namespace ridge::hub
