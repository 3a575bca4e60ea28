#pragma once

// Which of a repository's files make up the model that a user names.

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "format/safetensors.h"
#include "hub/hub.h"
#include "hub/model_name.h"

namespace ridge::hub {

// Says that a folder's weights are rotated.
inline constexpr std::string_view kPackingName = "hadamard_packing.json";

// Say how images are scaled for a folder's vision tower.
inline constexpr std::array<std::string_view, 2> kImageSidecars{"preprocessor_config.json", "processor_config.json"};

// What Ridge reads from a folder besides the weights, where the repository has it. The last few say how an embedding or
// reranking model ends.
inline constexpr size_t kSentenceSidecars = 4;
inline constexpr auto kSidecars = std::to_array<std::string_view>({
    kConfigName,
    kPackingName,
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "chat_template.json",
    "special_tokens_map.json",
    "additional_chat_templates/tool_use.jinja",
    kImageSidecars[0],
    kImageSidecars[1],
    "modules.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
    "1_LogitScore/config.json",
});

// After the colon, this names the folder of a repository that may also hold quantised files.
inline constexpr std::string_view kFolderQuant = "safetensors";

// One of a repository's models, or of the files that accompany them.
struct Choice {
  std::string quant;               // the shortest text after the colon that names it alone
  std::vector<std::string> files;  // of a split GGUF also the parts that are missing
  std::string_view companion;      // its kind, unless it is a model

  // Whether it would be chosen for this text after the colon, if nothing matched better.
  bool answers_to(const std::string& wanted) const;
};

std::vector<Choice> list_choices(std::span<const std::string> paths);
[[noreturn]] void refuse_empty(std::string_view repository);

// The parts of the chosen GGUF or HFQ file, in order, or none for the safetensors folder. A companion is chosen only
// by its file's name or its kind. Throws InputError, naming what there is to choose from, if `paths` holds no such
// model or several.
std::vector<std::string> choose_file(const ModelName& name, std::span<const std::string> paths,
                                     Wanted wanted = Wanted::Model);

// The files that would have been chosen before this one. The cache holds only part of a repository, so a choice among
// its files stands only if the hub is known to lack these.
std::vector<std::string> better_matches(const ModelName& name, const std::string& chosen, Wanted wanted);

bool is_companion(std::string_view path, std::span<const std::string> paths);

}  // namespace ridge::hub
