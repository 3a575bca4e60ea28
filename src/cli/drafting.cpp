#include "cli/drafting.h"

#include "base/error.h"
#include "hub/drafters.h"

namespace ridge {

void declare_drafts(Flags& flags, DraftOptions& drafts) {
  flags.heading("Speculative decoding");
  flags.value("--spec", "MODE", "Draft tokens per pass: auto, off or a number [auto]",
              [&](FlagValue given) { drafts.settings.speculation = parse_speculation(given); });
  declare_drafters(flags, drafts);
}

void declare_drafters(Flags& flags, DraftOptions& drafts) {
  flags.path("--drafter", drafts.drafter, "A block drafter's file or owner/repo[:quant], or none [beside the model]");
  flags.path("--mtp", drafts.head, "The MTP head's file or owner/repo[:quant], or none [in or beside the model]");
  flags.value("--draft-vocab", "SET",
              "Tokens that the head may draft: frequent, a number of them, en, cyrillic, cjk or all [frequent]",
              [&](FlagValue given) { drafts.settings.vocabulary = parse_draft_vocabulary(given); });
}

DraftSettings open_drafts(const DraftOptions& drafts, const Checkpoint& model, Fetch fetch) {
  DraftSettings settings = drafts.settings;
  if (settings.speculation && settings.speculation->drafts == 0) return settings;
  if (drafts.head == kNoDrafter) {
    if (settings.vocabulary) throw InputError("--draft-vocab is for the MTP head; leave out either it or --mtp none");
    settings.uses_head = false;
  } else if (drafts.head.empty()) {
    settings.nearby_heads = drafters_beside(model.path(), Wanted::DraftHead);
  } else {
    settings.head = std::make_shared<Checkpoint>(open_draft_head(drafts.head, model, fetch));
  }
  if (drafts.drafter.empty()) {
    settings.nearby_drafters = drafters_beside(model.path(), Wanted::Drafter);
  } else if (drafts.drafter != kNoDrafter) {
    settings.drafter = std::make_shared<Checkpoint>(open_drafter(drafts.drafter, model, fetch));
  }
  return settings;
}

std::string speculation_name(Speculation speculation) {
  if (speculation.drafts == 0) return "off";
  return speculation.adapts ? "auto" : std::to_string(speculation.drafts);
}

}  // namespace ridge
