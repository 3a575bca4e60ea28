#include "cli/drafting.h"

namespace ridge {

void declare_drafts(Flags& flags, DraftOptions& drafts) {
  flags.heading("Speculative decoding");
  flags.value("--spec", "MODE", "Draft tokens per pass: auto, off or a number [auto]",
              [&](FlagValue given) { drafts.settings.speculation = parse_speculation(given); });
  declare_draft_head(flags, drafts);
}

void declare_draft_head(Flags& flags, DraftOptions& drafts) {
  flags.path("--mtp", drafts.head, "The MTP head's file or owner/repo[:quant], if the model lacks it");
  flags.value("--draft-vocab", "SET",
              "Tokens that the head may draft: frequent, a number of them, en, cyrillic, cjk or all [frequent]",
              [&](FlagValue given) { drafts.settings.vocabulary = parse_draft_vocabulary(given); });
}

DraftSettings open_drafts(const DraftOptions& drafts, const Checkpoint& model, Fetch fetch) {
  DraftSettings settings = drafts.settings;
  const bool is_off = settings.speculation && settings.speculation->drafts == 0;
  if (!drafts.head.empty() && !is_off)
    settings.head = std::make_shared<Checkpoint>(open_draft_head(drafts.head, model, fetch));
  return settings;
}

std::string speculation_name(Speculation speculation) {
  if (speculation.drafts == 0) return "off";
  return speculation.adapts ? "auto" : std::to_string(speculation.drafts);
}

}  // namespace ridge
