#pragma once

// Opens a model's vision tower, from its own files or from an mmproj file.

#include <filesystem>
#include <memory>
#include <optional>

#include "base/message.h"
#include "model/towers/tower.h"
#include "runtime/settings.h"

namespace ridge {

struct OpenedTower {
  Tower tower;
  std::filesystem::path path;
  std::shared_ptr<const Checkpoint> file;  // null if the model's own files hold it
  bool is_required = false;                // otherwise it is left out where it would be in the model's way
};

// Throws InputError, which names the file, unless it holds a tower that was made for such a model.
Tower load_tower_for(const Model& model, const Checkpoint& file);

// The tower that the settings name, else the model's own, else the first nearby that suits. One that they name throws
// InputError if it does not suit. Any other is left out with a note. `model` must be the checkpoint's.
std::optional<OpenedTower> open_tower(const Checkpoint& checkpoint, const Model& model, const TowerSettings& settings,
                                      const MessageSink& note);

Message tower_left_out(const Message& reason);

}  // namespace ridge
