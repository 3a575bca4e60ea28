#pragma once

// What can be had of a model without a device: its files, its plan and its prompts.

#include "format/checkpoint.h"
#include "model/model.h"
#include "runtime/prompt/prompter.h"
#include "runtime/settings.h"

namespace ridge {

Prompter open_prompter(const Checkpoint& checkpoint, const ChatSettings& chat);

// It is quick to make, so a caller can refuse bad input, or size a context, before anything is loaded.
struct OpenedModel {
  OpenedModel(Checkpoint opened, const ChatSettings& chat);
  // With the prompter that the same files gave before.
  OpenedModel(Checkpoint opened, Prompter earlier);

  Checkpoint checkpoint;
  Model model;
  Prompter prompter;
};

}  // namespace ridge
