#pragma once

// Describes the catalogue's models as Ollama's API does, without loading any.

#include "hub/catalogue_entry.h"
#include "runtime/json.h"
#include "runtime/model_card.h"

namespace ridge::server {

// One whose file cannot be read has no details.
Json ollama_tag(const hub::CatalogueEntry& model, bool sees);

// With `loaded`, the context and the sampling values are those in use. Throws InputError if the file cannot be read.
Json ollama_show(const hub::CatalogueEntry& model, bool sees, const ModelCard* loaded);

}  // namespace ridge::server
