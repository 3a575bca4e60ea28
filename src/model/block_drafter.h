#pragma once

// Block drafters (DFlash, DFlash2 and DSpark): a few layers that guess a whole block of tokens in one pass, from the
// model's hidden states.

#include "format/checkpoint.h"
#include "model/model.h"

namespace ridge {

// Reads only the metadata.
bool is_block_drafter(const Checkpoint& checkpoint);

// The plan of `model`, which `target` holds, with the drafter in it. The plan may have an MTP head too. Throws
// InputError, naming the drafter, if it is not one for this model or Ridge would compute it wrongly.
Plan with_block_drafter(const Model& model, const Checkpoint& target, const Checkpoint& drafter);

}  // namespace ridge
