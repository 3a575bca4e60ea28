// The flags for speculation, and the draft head that they may name.

#pragma once

#include <string>

#include "cli/downloads.h"
#include "cli/flags.h"
#include "runtime/settings.h"

namespace ridge {

struct DraftOptions {
  DraftSettings settings;  // but for the head, which is opened later
  std::string head;        // a file, or a name on the hub
};

// --spec, --mtp and --draft-vocab under a heading of their own.
void declare_drafts(Flags& flags, DraftOptions& drafts);

// The last two alone.
void declare_draft_head(Flags& flags, DraftOptions& drafts);

// The settings with the head of `model` opened, if one is named and will be used.
DraftSettings open_drafts(const DraftOptions& drafts, const Checkpoint& model, Fetch fetch = Fetch::Weights);

// "off", "auto" or a number.
std::string speculation_name(Speculation speculation);

}  // namespace ridge
