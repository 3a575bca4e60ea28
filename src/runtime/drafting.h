#pragma once

// Opens a model's MTP head and block drafter, and gives the ways to load it with them.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/message.h"
#include "runtime/settings.h"

namespace ridge {

// A model with some of its drafters in the plan.
struct DraftingModel {
  struct Part {
    std::string name;       // "the MTP head", with the path of one that was found
    bool is_found = false;  // beside the model

    bool operator==(const Part&) const = default;
  };

  Model model;
  std::shared_ptr<const Checkpoint> drafter;
  std::vector<Part> parts;
};

// The ways to try in turn until one fits, the fullest first. The last has only what the settings ask for. A part that
// they do not ask for is left out with a note if it cannot be read or is not this model's; any other throws InputError.
std::vector<DraftingModel> drafting_models(const Checkpoint& checkpoint, const Model& model,
                                           const DraftSettings& drafts, const MessageSink& note);

// Why the work failed, if that was for bad input or for want of memory.
std::optional<Message> obstacle_to(const std::function<void()>& work);

}  // namespace ridge
