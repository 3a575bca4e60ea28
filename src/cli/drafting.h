// The flags for speculation, and the MTP head and the drafter that they may name.

#pragma once

#include <string>
#include <string_view>

#include "cli/downloads.h"
#include "cli/flags.h"
#include "runtime/settings.h"

namespace ridge {

inline constexpr std::string_view kNoDrafter = "none";

struct DraftOptions {
  DraftSettings settings;  // but for the files, which are opened later
  std::string head;        // a file, a name on the hub, or kNoDrafter
  std::string drafter;     // the same
};

// --spec, --drafter, --mtp and --draft-vocab under a heading of their own.
void declare_drafts(Flags& flags, DraftOptions& drafts);

// All but --spec.
void declare_drafters(Flags& flags, DraftOptions& drafts);

// The settings with the named files opened, if they will be used. Where none is named, it looks beside the model, on
// the disk alone.
DraftSettings open_drafts(const DraftOptions& drafts, const Checkpoint& model, Fetch fetch = Fetch::Weights);

// "off", "auto" or a number.
std::string speculation_name(Speculation speculation);

}  // namespace ridge
