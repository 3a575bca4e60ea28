#pragma once

// Tensors' names in the two conventions.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/model.h"

namespace ridge {

// In GGUF's terms, which number the draft layers after the others.
struct TensorPlace {
  std::string role;  // the name within the layer: "ffn_down.weight"
  std::optional<uint32_t> layer;
  std::optional<uint32_t> expert;  // where the tensor holds only one
};

TensorPlace place_in_gguf(std::string_view name);
std::string name_in_gguf(const TensorPlace& place);

// Nothing for a tensor of an MTP head that the model cannot use.
std::optional<TensorPlace> place_in_folder(std::string_view name, const Model& model);

// Empty for a draft layer's own copies of the embedding and the output head, which a folder does not have.
std::string name_in_folder(const TensorPlace& place, const Model& model);

}  // namespace ridge
