// Opens the files that the command line names, from the disk or the hub.

#pragma once

#include <string>

#include "hub/hub.h"

namespace ridge {

// What must be true of a model on the hub before it is downloaded.
enum class ModelCheck {
  Nothing,
  Runs,     // Ridge can load it
  Replies,  // and has its tokenizer too
};

// With `Headers` the tensors of a model that is not on the disk are blank.
enum class Fetch { Headers, Weights };

// Shows a bar while a file arrives, and notes each that is whole.
DownloadHooks download_hooks(ModelCheck check);

Checkpoint open_checkpoint(const std::string& name, ModelCheck check, Fetch fetch = Fetch::Weights);

// A draft head in a file of its own, which must suit the model.
Checkpoint open_draft_head(const std::string& name, const Checkpoint& model, Fetch fetch);

}  // namespace ridge
