// The models in Ollama's store:
//   manifests/HOST/NAMESPACE/MODEL/TAG    a model's manifest; newer versions keep it under manifests-v2
//   blobs/sha256-HASH                     its weights, its parameters and whatever else the manifest names

#pragma once

#include <filesystem>
#include <vector>

#include "base/message.h"
#include "hub/catalogue_entry.h"

namespace ridge::hub {

// OLLAMA_MODELS, or else the user's store and the system service's. They need not exist.
std::vector<std::filesystem::path> ollama_stores();

// Of all those stores. A damaged model has a refusal.
std::vector<CatalogueEntry> ollama_models(const MessageSink& problem);

}  // namespace ridge::hub
