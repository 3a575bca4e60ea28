#include "model/plain_tensors.h"

#include <algorithm>
#include <array>
#include <span>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "format/fp8.h"

namespace ridge {
namespace {

// Where a multimodal folder keeps what reads images and sound.
constexpr auto kOtherSenses = std::to_array<std::string_view>(
    {"visual.", "vision_tower.", "vision_embedder.", "audio_tower.", "multi_modal_projector.", "embed_vision.",
     "embed_audio.", "vision_model.", "connector.", "vision_adapter.", "vision_projection."});

// Ollama's GGUF files hold those too, and an MTP head in a layout of their own.
constexpr auto kOllamaExtras = std::to_array<std::string_view>({"v.", "a.", "mm.", "mtp."});

// The ends of Ollama's names, and of llama.cpp's.
constexpr auto kOllamaNames = std::to_array<std::pair<std::string_view, std::string_view>>({
    {".ssm_dt", ".ssm_dt.bias"},
    {".attn_out.weight", ".attn_output.weight"},
    {".attn_out.bias", ".attn_output.bias"},
    {".attn_sinks", ".attn_sinks.weight"},
    {".ffn_gate_inp.per_expert_scale", ".ffn_down_exps.scale"},
});

bool starts_with_any(std::string_view name, std::span<const std::string_view> starts) {
  return std::ranges::any_of(starts, [&](std::string_view start) { return name.starts_with(start); });
}

bool is_irrelevant(std::string_view name, bool from_gguf) {
  if (from_gguf && starts_with_any(name, kOllamaExtras)) return true;
  for (const std::string_view wrapper : {"model.", "language_model."}) {
    if (name.starts_with(wrapper)) name.remove_prefix(wrapper.size());
  }
  // Old checkpoints saved RoPE's frequencies, which follow from the settings.
  return starts_with_any(name, kOtherSenses) || name.ends_with(".rotary_emb.inv_freq");
}

std::string plain_name(std::string name) {
  for (const auto& [ollama, usual] : kOllamaNames) {
    if (name.ends_with(ollama)) name.replace(name.size() - ollama.size(), ollama.size(), usual);
  }
  return name;
}

struct Piece {
  std::string stem;
  int64_t rows;
};

// How a layer's tensor is made of others, or nothing if it is no stack. The places of the cuts follow from the layer's
// other tensors, whose own shapes are checked against the settings later.
std::vector<Piece> pieces_of(const Checkpoint& checkpoint, const std::string& layer, const std::string& stem,
                             int64_t rows, bool gated_queries) {
  const auto matrix = [&](const std::string& name) {
    const Tensor* tensor = checkpoint.find(layer + name + ".weight");
    return tensor != nullptr && !tensor->shape.empty() ? tensor : nullptr;
  };
  const auto two = [&](std::string first, std::string second, int64_t first_rows) {
    return std::vector<Piece>{{std::move(first), first_rows}, {std::move(second), rows - first_rows}};
  };
  if (stem == "ssm_beta_alpha") return two("ssm_beta", "ssm_alpha", rows / 2);
  if (stem == "attn_qkv_gate") {
    if (const Tensor* taps = matrix("ssm_conv1d")) return two("attn_qkv", "attn_gate", taps->shape.front());
  }
  for (const std::string block : {"hc_attn", "hc_ffn"}) {
    if (stem != block + "_down_inject") continue;
    if (const Tensor* up = matrix(block + "_up")) return two(block + "_down", block + "_inject", up->shape.back());
  }
  // A delta layer's attn_qkv is one matrix, and such a layer has no attn_output.
  const Tensor* output = matrix("attn_output");
  if (output == nullptr) output = matrix("attn_out");  // Ollama's name
  if (stem == "attn_qkv" && output != nullptr) {
    const int64_t queries = output->shape.back() * (gated_queries ? 2 : 1);
    const int64_t keys = (rows - queries) / 2;
    return {{"attn_q", queries}, {"attn_k", keys}, {"attn_v", rows - queries - keys}};
  }
  return {};
}

// Adds the parts of a stacked matrix or bias. Returns false if the tensor is not one.
bool add_pieces(const Checkpoint& checkpoint, const Tensor& stored, bool gated_queries,
                std::vector<PlainTensor>& tensors) {
  const std::string& name = stored.name;
  const size_t rank = name.ends_with(".weight") ? 2 : name.ends_with(".bias") ? 1 : 0;
  if (!name.starts_with("blk.") || rank == 0 || stored.shape.size() != rank) return false;
  const size_t ending = name.rfind('.');
  const size_t stem = name.rfind('.', ending - 1) + 1;
  const std::string layer = name.substr(0, stem);
  const std::vector<Piece> pieces =
      pieces_of(checkpoint, layer, name.substr(stem, ending - stem), stored.shape[0], gated_queries);
  if (std::ranges::any_of(pieces, [](const Piece& piece) { return piece.rows < 1; })) {
    throw InputError("tensor {} has {} rows, too few for the rest of its layer; download or convert the model again",
                     printable(name), stored.shape[0]);
  }
  size_t first = 0;
  for (const auto& [part, rows] : pieces) {
    PlainTensor& piece = tensors.emplace_back(PlainTensor{stored, name});
    piece.name = layer + part + name.substr(ending);
    piece.shape[0] = rows;
    piece.data = stored.data.subspan(first, stored.data.size() / stored.shape[0] * rows);
    first += piece.data.size();
  }
  return !pieces.empty();
}

}  // namespace

std::vector<PlainTensor> plain_tensors(const Checkpoint& checkpoint, bool gated_queries) {
  const bool from_gguf = checkpoint.container() == Container::Gguf;
  std::vector<PlainTensor> tensors;
  for (const Tensor& stored : checkpoint.tensors()) {
    if (is_irrelevant(stored.name, from_gguf) || is_fp8_scale(checkpoint, stored.name)) continue;
    if (from_gguf && add_pieces(checkpoint, stored, gated_queries, tensors)) continue;
    tensors.push_back({stored, "", fp8_as_f16(checkpoint, stored)});
    if (from_gguf) tensors.back().name = plain_name(stored.name);
  }
  std::ranges::sort(tensors, {}, &Tensor::name);
  if (const auto twin = std::ranges::adjacent_find(tensors, {}, &Tensor::name); twin != tensors.end()) {
    throw InputError("{} holds the tensor {} in two forms; download or convert the model again",
                     printable_path(checkpoint.path()), printable(twin->name));
  }
  return tensors;
}

}  // namespace ridge
