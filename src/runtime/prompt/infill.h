#pragma once

// Makes the prompt that asks a model for the code between a prefix and a suffix.

#include <cstdint>
#include <optional>

#include "engine/job.h"
#include "format/metadata.h"
#include "runtime/request.h"
#include "text/tokenizer.h"

namespace ridge {

// A model's tokens for filling in the middle (FIM).
struct FimTokens {
  // Those that a GGUF's keys name, or else those with a known text. Nothing unless it has the first three.
  static std::optional<FimTokens> of(const Tokenizer& tokenizer, const Metadata& metadata = {});

  uint32_t prefix = 0;
  uint32_t suffix = 0;
  uint32_t middle = 0;
  std::optional<uint32_t> repository;
  std::optional<uint32_t> file;

  bool contains(uint32_t token) const {
    return token == prefix || token == suffix || token == middle || token == repository || token == file;
  }
};

struct InfillPrompt {
  Prompt prompt;
  bool is_trimmed = false;
};

// To fit `most_tokens`, it leaves out the first of the other files, and then the code furthest from the cursor.
InfillPrompt infill_prompt(const Infill& infill, const FimTokens& fim, const Tokenizer& tokenizer,
                           uint32_t most_tokens);

}  // namespace ridge
