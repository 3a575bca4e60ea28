#pragma once

// The tokens that a draft head always scores, in rising order. Reading its output matrix is most of a draft's cost.

#include <cstdint>
#include <vector>

#include "text/tokenizer.h"

namespace ridge {

inline constexpr uint32_t kFrequentTokens = 32768;

// BPE numbers its tokens as it learns them, the most frequent first.
std::vector<uint32_t> frequent_tokens(uint32_t count);

enum class Script { English, Cyrillic, Cjk };

// Those written in the script, with the frequent ones of ASCII, single bytes and control tokens.
std::vector<uint32_t> tokens_of(Script script, const Tokenizer& tokenizer);

}  // namespace ridge
