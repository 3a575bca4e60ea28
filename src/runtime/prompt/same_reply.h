#pragma once

// Whether two spellings of a reply say the same.

#include <span>

#include "runtime/prompt/spelling_store.h"
#include "text/tokenizer.h"

namespace ridge {

// `shown` is what a template made of a reply that a client sent back, and starts at the place of `written`. They are
// the same if they have the same thought, text and calls, whatever the white space around those, the form of the calls
// and the spelling of their JSON. `rules` must say how the written reply started. A reply with a call that was cut
// short, or with a control token in its text, is the same as no other.
bool is_same_reply(const Spelling& written, std::span<const uint32_t> shown, const ReplyRules& rules,
                   const Tokenizer& tokenizer);

}  // namespace ridge
