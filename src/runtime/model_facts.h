#pragma once

// What can be told of a model from its headers, without loading it.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "model/model_kind.h"
#include "runtime/settings.h"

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
  bool has_tower = false;  // in its own files
};

// It need not be a model that Ridge can run. The answer is remembered until the file changes. Throws InputError.
ModelFacts model_facts(const std::filesystem::path& path);

// The file of the vision tower that open_tower would take, or nothing if it would take none or throw. The answer is
// remembered until the files change.
std::optional<std::filesystem::path> tower_file(const std::filesystem::path& model, const TowerSettings& settings);

// Whether it has the tokens for code completion. This reads the whole vocabulary, so it is slower. Throws InputError.
bool has_fim_tokens(const std::filesystem::path& path);

}  // namespace ridge
