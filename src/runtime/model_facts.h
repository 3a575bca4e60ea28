#pragma once

// What can be told of a model from its headers, without loading it.

#include <cstdint>
#include <filesystem>
#include <string>

#include "model/model_kind.h"

namespace ridge {

struct ModelFacts {
  ModelKind kind = ModelKind::Chat;
  std::string architecture;
  std::string container;     // as container_name gives it
  std::string quantisation;  // the type that holds the most weights
  uint64_t parameters = 0;
  uint32_t trained_context = 0;  // these two are 0 if the file does not say
  uint32_t width = 0;
  std::string chat_template;  // or empty
  bool thinks = false;
};

// It need not be a model that Ridge can run. The answer is remembered until the file changes. Throws InputError.
ModelFacts model_facts(const std::filesystem::path& path);

// Whether it has the tokens for code completion. This reads the whole vocabulary, so it is slower. Throws InputError.
bool has_fim_tokens(const std::filesystem::path& path);

}  // namespace ridge
