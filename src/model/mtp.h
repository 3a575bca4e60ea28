#pragma once

// The multi-token prediction (MTP) head: one more layer, which guesses a token from the one before it and from what the
// model made of the one before that.

#include <cstdint>
#include <vector>

#include "format/checkpoint.h"
#include "model/model.h"

namespace ridge {

struct DraftHead {
  const Checkpoint& checkpoint;  // the model's own, or another
  // Rising. The head can draft these and the tokens of the context; if there are none, it can draft any.
  std::vector<uint32_t> vocabulary;
};

bool has_draft_head(const Checkpoint& checkpoint);

// As load_model, with the head in the plan. Throws InputError if it is not one for this model.
Model load_model(const Checkpoint& checkpoint, const DraftHead& head);

}  // namespace ridge
