#include "model/towers/tower.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/printable.h"
#include "model/towers/tower_builder.h"
#include "model/towers/tower_tensors.h"

namespace ridge {
namespace {

struct TowerFamily {
  std::string_view name;  // an mmproj file's projector type
  Names model;            // its language model's architecture, and the folder's model_type
  Tower (*load)(const Settings&);
};

// One of Ollama's files takes the first row with its architecture.
constexpr auto kFamilies = std::to_array<TowerFamily>({
    {"qwen3vl_merger", {"qwen35", "qwen3_5"}, load_qwen_tower},
    {"qwen3vl_merger", {"qwen35moe", "qwen3_5_moe"}, load_qwen_tower},
    {"qwen3vl_merger", {"qwen4exp", "qwen4_exp"}, load_qwen_tower},
    {"gemma3", {"gemma3", "gemma3"}, load_gemma3_tower},
    {"gemma4v", {"gemma4", "gemma4"}, load_gemma4_tower},
    {"gemma4uv", {"gemma4", "gemma4_unified"}, load_gemma4_embedder},
    {"idefics3", {"llama", "idefics3"}, load_smolvlm_tower},
    {"idefics3", {"llama", "smolvlm"}, load_smolvlm_tower},
});

const TowerFamily& find_family(const Checkpoint& checkpoint) {
  const Metadata& metadata = checkpoint.metadata();
  const bool gguf = checkpoint.container() == Container::Gguf;
  std::optional<std::string_view> projector = metadata.text("clip.vision.projector_type");
  if (!projector) projector = metadata.text("clip.projector_type");
  const std::string_view name =
      projector.value_or(metadata.text(gguf ? "general.architecture" : "model_type").value_or(""));
  for (const TowerFamily& family : kFamilies) {
    if (name == (projector ? family.name : gguf ? family.model.gguf : family.model.hugging_face)) return family;
  }
  throw InputError(
      "Ridge cannot run the vision tower \"{}\" of {}; use that of Qwen3.5 or later, Gemma 3, Gemma 4 or SmolVLM",
      printable(name), printable_path(checkpoint.path()));
}

}  // namespace

Capacity Tower::capacity() const {
  const uint32_t patches = geometry.most_tokens * geometry.merge * geometry.merge;
  return {.rows = patches, .outputs = geometry.most_tokens, .context = patches};
}

bool has_tower(const Checkpoint& checkpoint) {
  return std::ranges::any_of(checkpoint.tensors(), [](const Tensor& tensor) {
    return rooted_tower_name(tensor.name).value_or("").starts_with("v.");
  });
}

Tower load_tower(const Checkpoint& checkpoint) {
  if (!has_tower(checkpoint))
    throw InputError("{} holds no vision tower; use the model's mmproj file", printable_path(checkpoint.path()));
  const TowerFamily& family = find_family(checkpoint);
  Tower tower = family.load(tower_settings(checkpoint));
  tower.family = family.name;
  return tower;
}

bool suits(const Tower& tower, std::string_view architecture) {
  return std::ranges::any_of(kFamilies, [&](const TowerFamily& family) {
    return family.name == tower.family && family.model.gguf == architecture;
  });
}

}  // namespace ridge
