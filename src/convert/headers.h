#pragma once

// All of a file that comes before its tensors' data: settings, tokenizer, templates and the tensors' table.

#include <cstdint>
#include <span>
#include <string>

#include "convert/recipe.h"
#include "convert/tensors.h"

namespace ridge {

struct Header {
  std::string bytes;
  uint32_t alignment = 1;  // to which each tensor's data is padded
};

// Both throw InputError for a model that the container cannot describe.
Header gguf_header(const Checkpoint& checkpoint, const Model& model, const Recipe& recipe,
                   std::span<const SourceTensor> tensors);
Header hfq_header(const Checkpoint& checkpoint, const Model& model, std::span<const SourceTensor> tensors);

template <class T>
std::string bytes_of(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

}  // namespace ridge
