// The models on this machine, by name: the Hugging Face cache, Ollama's store, LM Studio's folder and the aliases.

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/message.h"
#include "hub/catalogue_entry.h"
#include "hub/recent_finds.h"
#include "hub/settings_file.h"

namespace ridge::hub {

// It only reads, and never uses the network. It sees what other programs add or change while it exists.
// Any number of threads may use it at once.
class Catalogue {
 public:
  explicit Catalogue(SettingsFile settings = {}) : settings_(std::move(settings)) {}

  // By name. Companions and unfinished downloads are left out. `problem` is told of what could not be read.
  std::vector<CatalogueEntry> list(const MessageSink& problem = {}) const;

  // The name is only compared with those listed, so it may come from anyone. Finding a name again checks only
  // that model's files.
  std::optional<CatalogueEntry> find(std::string_view name) const;

  // For a name that the user has typed: a path, else a listed model, else a model on the hub, which may have no path
  // yet. Throws InputError, with the near names, for a name that is none of them.
  CatalogueEntry resolve(std::string_view given) const;

 private:
  SettingsFile settings_;
  std::shared_ptr<RecentFinds> recent_ = std::make_shared<RecentFinds>();
};

}  // namespace ridge::hub
