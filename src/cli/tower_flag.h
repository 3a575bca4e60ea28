// The flag that names a model's vision tower.

#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "cli/downloads.h"
#include "cli/flags.h"
#include "runtime/settings.h"

namespace ridge {

inline constexpr std::string_view kNoTower = "none";

struct TowerOption {
  std::string name;               // a file, a name on the hub, or kNoTower
  std::filesystem::path offered;  // by Ollama's store, and not by the user

  // A tower is downloaded with the model unless the user has chosen.
  ModelCheck model_check() const { return name.empty() ? ModelCheck::Sees : ModelCheck::Replies; }
};

void declare_tower(Flags& flags, TowerOption& option);

// Where no tower is named, it looks beside the model, on the disk alone. One on the hub is downloaded only with
// Fetch::Weights.
TowerSettings locate_tower(const TowerOption& option, const std::filesystem::path& model, Fetch fetch);

}  // namespace ridge
