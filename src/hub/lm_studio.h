// The models in LM Studio's folder, which holds OWNER/REPO/FILE as they are named on Hugging Face.

#pragma once

#include <vector>

#include "base/message.h"
#include "hub/catalogue_entry.h"

namespace ridge::hub {

// They have the names that they would have in the Hugging Face cache.
std::vector<CatalogueEntry> lm_studio_models(const MessageSink& problem);

}  // namespace ridge::hub
