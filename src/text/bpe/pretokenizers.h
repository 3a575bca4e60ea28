// The ways of splitting text that a GGUF asks for by name.

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/bpe/definition.h"

namespace ridge {

struct Pretokenizer {
  std::vector<std::string_view> names;
  std::vector<std::string> patterns;
  bool ignores_merges = false;
  bool adds_bos = false;
};

// Throws InputError if the name is unknown.
Pretokenizer find_pretokenizer(std::string_view name);

// That of a published vocabulary whose files do not always name it, which its control tokens identify.
std::optional<std::string_view> pretokenizer_of_vocabulary(const BpeDefinition& definition);

}  // namespace ridge
