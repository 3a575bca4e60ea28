#pragma once

// Guesses the text that a grammar forces next, and the tokens that a model would spell it in.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/automaton.h"
#include "text/reply/reply_rules.h"

namespace ridge::grammar {

// What should follow `accepted` and `next`, where `rest` is what the rules allow after `accepted`. It ends at the first
// real choice, or where the terms' allowance runs out.
std::string forced_text(Automaton& automaton, const ReplyRules& rules, Term rest, std::string_view accepted,
                        std::string_view next);

// It ends with the first token in whose place a longer one could reach beyond the text.
std::vector<uint32_t> likely_spelling(const TokenIndex& index, std::string_view text);

}  // namespace ridge::grammar
