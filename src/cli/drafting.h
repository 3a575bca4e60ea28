#pragma once

// From the flags for speculation to a model with its draft head.

#include <optional>
#include <string>

#include "cli/loading.h"
#include "engine/speculation/settings.h"

namespace ridge {

// Of the commands that take one.
Speculation speculation_of(const Options& options);

// "off", "auto" or a number.
std::string speculation_name(Speculation speculation);

// A model's Placement with room to verify drafts, and with the draft head if there is one. What no flag asked for is
// left out, with a note, where it cannot be read or does not fit.
class DraftingPlacement {
 public:
  DraftingPlacement(const Options& options, const Checkpoint& checkpoint, const Model& model, Speculation speculation,
                    Workload workload);

  Placement& get() { return *placement_; }
  const Model& model() const { return with_head_ ? *with_head_ : model_; }

 private:
  const Model& model_;
  std::optional<Model> with_head_;
  std::optional<Placement> placement_;
};

}  // namespace ridge
