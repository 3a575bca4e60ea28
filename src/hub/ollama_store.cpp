#include "hub/ollama_store.h"

#include <algorithm>

#include "base/error.h"
#include "base/operating_system.h"
#include "base/printable.h"
#include "base/user_folders.h"
#include "hub/ascii.h"
#include "hub/name_matching.h"
#include "hub/ollama_manifest.h"
#include "hub/settings.h"
#include "hub/store_files.h"

namespace ridge::hub {
namespace {

namespace fs = std::filesystem;

// Where the service keeps them if Ollama's own script, a distribution or snap has installed it.
constexpr std::string_view kServiceStores[] = {"/usr/share/ollama/.ollama/models", "/var/lib/ollama/.ollama/models",
                                               "/var/lib/ollama/models", "/var/lib/ollama",
                                               "/var/snap/ollama/common/models"};

bool is_name_part(const fs::path& path) {
  return std::ranges::all_of(path.filename().string(), [](char c) { return is_name_character(c) || c == ':'; });
}

// The files four folders down.
std::vector<fs::path> manifests_under(const fs::path& folder, const MessageSink& problem) {
  std::vector<fs::path> paths{folder};
  for (int depth = 0; depth < 4; ++depth) {
    std::vector<fs::path> deeper;
    for (const fs::path& path : paths)
      std::ranges::copy_if(store_entries(path, problem), std::back_inserter(deeper), is_name_part);
    paths = std::move(deeper);
  }
  return paths;
}

void read_model(const fs::path& file, const fs::path& blobs, CatalogueEntry& entry) {
  OllamaManifest manifest = read_ollama_manifest(
      read_store_file(file), [&](const std::string& blob) { return read_store_file(blobs / blob); });
  if (!manifest.refusal.empty()) {
    entry.refusal = format_text("Ollama's {} {}", entry.name, manifest.refusal);
    return;
  }
  std::error_code error;
  entry.bytes = fs::file_size(blobs / manifest.weights, error);
  if (error) {
    entry.bytes = 0;
    throw InputError("cannot read {}: {}", printable_path(blobs / manifest.weights), error.message());
  }
  entry.path = blobs / manifest.weights;
  for (StoredSetting& setting : manifest.settings) entry.set(std::move(setting));
  for (const auto& [key, blob] : {std::pair("template", manifest.go_template), {"mmproj", manifest.projector}}) {
    if (!blob.empty()) entry.set({key, {(blobs / blob).string()}, std::string(kOllamaPlace)});
  }
  for (const std::string& name : manifest.unused_parameters)
    entry.notes.push_back(format_text("{} samples without Ollama's {}, which Ridge lacks", entry.name, name));
}

CatalogueEntry entry_of(const fs::path& file, const fs::path& manifests) {
  const fs::path parts = file.lexically_relative(manifests);
  const std::string name = format_text("{}:{}", parts.parent_path().generic_string(), parts.filename().string());
  CatalogueEntry entry{.name = std::string(without_ollama_host(name)), .store = Store::Ollama};
  entry.manifest = file;
  entry.modified = modified_at(file);
  try {
    read_model(file, manifests.parent_path() / "blobs", entry);
  } catch (const InputError& error) {
    entry.refusal = format_text("Ollama's {} cannot be used: {}; check its files, or have Ollama pull it again",
                                entry.name, error.message().cause().text(plain_name));
  }
  return entry;
}

}  // namespace

std::vector<fs::path> ollama_stores() {
  if (const std::optional<fs::path> moved = path_variable("OLLAMA_MODELS")) return {*moved};
  std::vector<fs::path> folders;
  if (const fs::path home = home_folder(); !home.empty()) folders.push_back(home / ".ollama" / "models");
  if (!is_windows()) folders.insert(folders.end(), std::begin(kServiceStores), std::end(kServiceStores));
  return folders;
}

std::vector<CatalogueEntry> ollama_models(const MessageSink& problem) {
  std::vector<CatalogueEntry> entries;
  for (const fs::path& store : ollama_stores()) {
    const std::vector<fs::path> present = store_entries(store, problem);
    for (const fs::path& manifests : {store / "manifests-v2", store / "manifests"}) {
      if (std::ranges::count(present, manifests) == 0) continue;
      for (const fs::path& file : manifests_under(manifests, problem)) entries.push_back(entry_of(file, manifests));
    }
  }
  return entries;
}

}  // namespace ridge::hub
