#pragma once

// What can be had of a model without a device: its files, its plan and its prompts.

#include "format/checkpoint.h"
#include "model/model.h"
#include "runtime/opened_tower.h"
#include "runtime/prompt/prompter.h"
#include "runtime/settings.h"

namespace ridge {

Prompter open_prompter(const Checkpoint& checkpoint, const ChatSettings& chat);

// It is quick to make, so a caller can refuse bad input, or size a context, before anything is loaded.
struct OpenedModel {
  OpenedModel(Checkpoint opened, const ChatSettings& chat);
  // With the prompter that the same files gave before.
  OpenedModel(Checkpoint opened, Prompter earlier);

  // As open_tower. The prompter then takes images, if there is a tower.
  void add_tower(const TowerSettings& settings, const MessageSink& note);

  Checkpoint checkpoint;
  Model model;
  Prompter prompter;
  std::optional<OpenedTower> tower;
};

}  // namespace ridge
