#pragma once

// How a server loads one of its models, and keeps it.

#include <functional>
#include <limits>
#include <memory>
#include <optional>

#include "base/digest.h"
#include "hub/catalogue_entry.h"
#include "model/model_kind.h"
#include "runtime/loaded_model.h"
#include "runtime/preset.h"

namespace ridge {

inline constexpr double kForEver = std::numeric_limits<double>::infinity();

struct ModelRecipe {
  hub::CatalogueEntry entry;
  Digest key;                     // recipes with the same one share a loaded model
  std::optional<ModelKind> kind;  // unless its file cannot be read
  bool sees = false;              // it has a vision tower, though loading may leave that out
  TowerSettings tower;
  ChatSettings chat;
  ModelSettings settings;  // for many clients, and without the drafts
  std::function<DraftSettings(const Checkpoint&)> open_drafts = [](const Checkpoint&) { return DraftSettings(); };
  Preset preset;
  double keep_alive = kForEver;  // idle seconds before it is unloaded
  bool is_essential = false;     // if it fails while it runs, the server ends
};

using SharedRecipe = std::shared_ptr<const ModelRecipe>;

}  // namespace ridge
