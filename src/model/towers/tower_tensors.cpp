#include "model/towers/tower_tensors.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/printable.h"
#include "image/picture.h"

namespace ridge {
namespace {

constexpr auto kRoots = std::to_array<Names>({
    {"v.", "v."},
    {"v.", "visual."},
    {"v.", "vision_tower.vision_model."},
    {"v.", "vision_tower."},
    {"v.", "vision_model."},
    {"v.", "vision_embedder."},
    {"mm.", "mm."},
    {"mm.", "multi_modal_projector."},
    {"mm.", "connector."},
    {"mm.", "embed_vision."},
});

// What reads sound, the head that SigLIP was trained with, and Ollama's second copy of Gemma 4's limits.
constexpr auto kIrrelevant = std::to_array<std::string_view>({"mm.a.", "v.head.", "v.clamp_data"});

constexpr auto kCommonNames = std::to_array<Names>({
    {"v", "v.embeddings"},
    {"patch_embd", "patch_embedding"},
    {"position_embd", "position_embedding"},
    {"post_ln", "post_layernorm"},
    {"blk", "encoder.layers"},
    {"ln1", "layer_norm1"},
    {"ln2", "layer_norm2"},
    {"attn_q", "self_attn.q_proj"},
    {"attn_k", "self_attn.k_proj"},
    {"attn_v", "self_attn.v_proj"},
    {"attn_out", "self_attn.out_proj"},
    {"attn_out", "attn_output"},
    {"ffn_up", "mlp.fc1"},
    {"ffn_down", "mlp.fc2"},
});

// Replaces whole parts, which dots separate.
bool replace_parts(std::string& name, std::string_view from, std::string_view to) {
  const size_t at = format_text(".{}.", name).find(format_text(".{}.", from));
  if (at != std::string::npos) name.replace(at, from.size(), to);
  return at != std::string::npos;
}

// The first mmproj files of Gemma 3 and SmolVLM have each other's names on the two feed-forward matrices.
void unswap_feed_forward(std::vector<PlainTensor>& tensors, uint32_t width) {
  const auto down = std::ranges::find(tensors, "v.blk.0.ffn_down.weight", &Tensor::name);
  if (down == tensors.end() || down->shape.size() != 2 || down->shape[0] == width || down->shape[1] != width) return;
  for (PlainTensor& tensor : tensors) {
    if (!replace_parts(tensor.name, "ffn_down", "ffn_up")) replace_parts(tensor.name, "ffn_up", "ffn_down");
  }
}

// A convolution whose stride is its size is a matrix. One with its channels last is left to be refused for its shape.
void flatten_patch_weights(PlainTensor& tensor, uint32_t width) {
  if (tensor.name.starts_with("v.patch_embd.weight") && tensor.shape.size() > 2 &&
      tensor.shape.back() != Picture::kChannels && tensor.elements() % width == 0) {
    tensor.shape = {width, tensor.elements() / width};
  }
}

void add_in_parts(const PlainTensor& tensor, std::vector<PlainTensor>& tensors) {
  if (tensor.name.find(".attn_qkv.") == std::string::npos || tensor.shape.empty() || tensor.shape[0] % 3 != 0) {
    tensors.push_back(tensor);
    return;
  }
  const size_t bytes = tensor.data.size() / 3;
  size_t first = 0;
  for (const std::string_view stem : {"attn_q", "attn_k", "attn_v"}) {
    PlainTensor& part = tensors.emplace_back(tensor);
    replace_parts(part.name, "attn_qkv", stem);
    part.shape[0] /= 3;
    part.data = tensor.data.subspan(first, bytes);
    first += bytes;
  }
}

}  // namespace

std::optional<std::string> rooted_tower_name(std::string_view stored) {
  if (constexpr std::string_view kWrapper = "model."; stored.starts_with(kWrapper))
    stored.remove_prefix(kWrapper.size());
  const auto root = std::ranges::find_if(kRoots, [&](Names each) { return stored.starts_with(each.hugging_face); });
  if (root == kRoots.end()) return {};
  std::string name = format_text("{}{}", root->gguf, stored.substr(root->hugging_face.size()));
  if (std::ranges::any_of(kIrrelevant, [&](std::string_view start) { return name.starts_with(start); })) return {};
  return name;
}

std::vector<PlainTensor> tower_tensors(const Checkpoint& checkpoint, std::span<const Names> own_names, uint32_t width) {
  std::vector<PlainTensor> tensors;
  for (const Tensor& stored : checkpoint.tensors()) {
    const std::optional<std::string> rooted = rooted_tower_name(stored.name);
    if (!rooted) continue;
    PlainTensor tensor{stored};
    tensor.name = *rooted;
    for (const std::span<const Names> table : {own_names, std::span<const Names>(kCommonNames)}) {
      for (const auto& [gguf, other] : table) replace_parts(tensor.name, other, gguf);
    }
    if (tensor.name != stored.name) tensor.stack = stored.name;
    flatten_patch_weights(tensor, width);
    add_in_parts(tensor, tensors);
  }
  unswap_feed_forward(tensors, width);
  std::ranges::sort(tensors, {}, &Tensor::name);
  if (const auto twin = std::ranges::adjacent_find(tensors, {}, &Tensor::name); twin != tensors.end()) {
    throw InputError("{} holds its tower's {} twice; download or convert the model again",
                     printable_path(checkpoint.path()), printable(twin->name));
  }
  return tensors;
}

}  // namespace ridge
