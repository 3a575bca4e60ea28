#pragma once

// Tells what a model is for.

#include <string_view>

#include "format/checkpoint.h"

namespace ridge {

enum class ModelKind { Chat, Embedding, Reranking };

// Reads no weights, so a checkpoint of only its headers will do. A model that Ridge cannot run counts as Chat, unless
// its files say otherwise. Throws InputError if they are damaged.
ModelKind model_kind(const Checkpoint& checkpoint);

// Throws InputError, which says what the model can do instead, unless it is of the wanted kind.
void require_kind(std::string_view model, ModelKind kind, ModelKind wanted);

}  // namespace ridge
