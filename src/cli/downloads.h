// Opens the files that the command line names, from the disk or the hub.

#pragma once

#include <string>

#include "hub/catalogue_entry.h"
#include "runtime/pulling.h"

namespace ridge {

// With `Headers` the tensors of a model that is not on the disk are blank. With `Nothing` such a model is refused.
enum class Fetch { Nothing, Headers, Weights };

// Shows a bar while a file arrives, and notes each that is whole.
DownloadHooks download_hooks(ModelCheck check);

// What open_checkpoint takes for the model: its name if it is on the hub, and else its path.
std::string name_or_path(const hub::CatalogueEntry& model);

// Of a model that the user has named. It is downloaded if need be.
std::filesystem::path locate(const hub::CatalogueEntry& model, ModelCheck check);

Checkpoint open_checkpoint(const std::string& name, ModelCheck check, Fetch fetch = Fetch::Weights);

// A draft head in a file of its own, which must suit the model.
Checkpoint open_draft_head(const std::string& name, const Checkpoint& model, Fetch fetch);
// The same for a block drafter.
Checkpoint open_drafter(const std::string& name, const Checkpoint& model, Fetch fetch);

// For the download of a vision tower, which must suit the model.
DownloadHooks tower_hooks(const std::filesystem::path& model);

}  // namespace ridge
