// The differences between GGUF's and Hugging Face's layouts of a tensor.

#pragma once

#include "convert/tensors.h"
#include "model/model.h"

namespace ridge {

// Converts a tensor from Hugging Face's order and values to GGUF's, or the reverse.
void change_conventions(SourceTensor& tensor, const Model& model, bool to_gguf);

// The first op of a kind, or null.
template <class Kind>
const Kind* find_op(const Model& model) {
  for (const Op& op : model.plan.ops) {
    if (const Kind* found = std::get_if<Kind>(&op)) return found;
  }
  return nullptr;
}

inline bool is_mistral3(const Model& model) { return model.architecture == "mistral3"; }
inline bool is_qwen35(const Model& model) { return model.architecture.starts_with("qwen35"); }

}  // namespace ridge
