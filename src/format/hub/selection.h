#pragma once

// Which of a repository's files make up the model that a user names.

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "format/safetensors.h"

namespace ridge::hub {

// What Ridge reads from a folder besides the weights, where the repository has it.
inline constexpr std::array<std::string_view, 8> kSidecars{
    kConfigName,
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "chat_template.json",
    "special_tokens_map.json",
    "additional_chat_templates/tool_use.jinja",
};

// After the colon, this names the folder of a repository that may also hold quantised files.
inline constexpr std::string_view kFolderQuant = "safetensors";

// owner/repo[:quant]
struct ModelName {
  std::string repository;
  std::string quant;  // a quantisation, a file's name, or empty

  static std::optional<ModelName> parse(std::string_view text);
  static ModelName require(std::string_view text);  // throws InputError instead
};

// One of a repository's models.
struct Choice {
  std::string quant;               // the shortest text after the colon that names it alone
  std::vector<std::string> files;  // of a split GGUF also the parts that are missing

  bool answers_to(std::string_view wanted) const;
};

std::vector<Choice> list_choices(std::span<const std::string> paths);
[[noreturn]] void refuse_empty(std::string_view repository);

// The parts of the chosen GGUF or HFQ file, in order, or none for the safetensors folder. Throws InputError, naming
// what there is to choose from, if `paths` holds no such model or several.
std::vector<std::string> choose_file(const ModelName& name, std::span<const std::string> paths);

}  // namespace ridge::hub
