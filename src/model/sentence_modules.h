#pragma once

// Reads the files that sentence-transformers keeps beside a model's weights.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/checkpoint.h"

namespace ridge {

// The steps that modules.json lists, each by the name of its class: "Transformer", "Pooling"... A GGUF has none.
class SentenceModules {
 public:
  // Throws InputError if the file is damaged. The checkpoint must outlive this.
  explicit SentenceModules(const Checkpoint& checkpoint);

  bool has(std::string_view type) const;

  // The config.json of a step that is listed. Throws InputError if it is missing.
  Metadata settings(std::string_view type) const;

  // Throws InputError for a step that Ridge would leave out.
  void refuse_unknown() const;

 private:
  struct Module {
    std::string type;
    std::string folder;
  };

  const Checkpoint& checkpoint_;
  std::vector<Module> modules_;
};

// The members of a JSON file in the model's folder, and none if there is no such file.
Metadata sidecar_settings(const Checkpoint& checkpoint, std::string_view name);

}  // namespace ridge
