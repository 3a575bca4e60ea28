#include "model/block_settings.h"

#include <algorithm>
#include <array>
#include <deque>
#include <string>
#include <utility>

#include "base/error.h"
#include "graph/batch.h"
#include "model/foreign_settings.h"
#include "model/shape.h"

namespace ridge {
namespace {

constexpr uint32_t kMostTaps = 64;
constexpr uint32_t kMostConvolutionTaps = 8;

// Where the speculators library keeps the decoder's settings.
constexpr std::string_view kNested = "transformer_layer_config.";

constexpr Names kWindow{"attention.sliding_window", "sliding_window"};
constexpr Names kCausal{"attention.causal", "is_causal"};
constexpr Names kEmbeddingScale{"embedding_scale", "input_embedding_scale"};
constexpr Names kScoreScale{"attention.scale", ""};
constexpr Names kLogitScale{"logit_scale", "output_multiplier"};
constexpr Names kLogitCap{"final_logit_softcapping", "final_logit_softcapping"};

// A decoder would be refused for these.
constexpr std::array kOwnKeys{kWindow, kCausal, kEmbeddingScale, kScoreScale, kLogitScale, kLogitCap};

// A trainer's copies of the model's own tensors, and the inverse of d2t.
constexpr std::array<std::string_view, 3> kIrrelevantTensors{"verifier_norm.weight", "verifier_lm_head.weight", "t2d"};

class BlockReader {
 public:
  BlockReader(const Checkpoint& drafter, std::string_view model_architecture)
      : settings_(drafter, kBlockArchitecture),
        is_assistant_(settings_.from_gguf() ? model_architecture == "muse-glimmer"
                                            : settings_.text({"", "model_type"}) == kAssistantType) {}

  BlockSettings read(uint32_t layers, bool has_markov_head) {
    refuse_other_computations();
    BlockSettings own{.taps = taps(), .layers = layer_kinds(layers)};
    own.anchor_drafts = settings_.flag(find("sample_from_anchor")).value_or(has_markov_head && !is_like_eagle());
    const Names size = find("block_size");
    own.size = std::min(settings_.count(size, kMaxContext, 16), own.anchor_drafts ? kMaxDrafts : kMaxVerifiedRows);
    if (own.size == 1 && !own.anchor_drafts) settings_.refuse(size, "that leaves nothing to draft");
    own.mask_token = mask_token();
    if (settings_.flag(find({"", "rope_is_neox_style"})) == false) own.pairing = RopePairing::Adjacent;
    own.embedding_scale = settings_.from_gguf() ? factor(kEmbeddingScale).value_or(1) : factor(kEmbeddingScale);
    own.score_scale = factor(kScoreScale);
    own.logit_scale = factor(kLogitScale).value_or(1);
    own.logit_cap = factor(kLogitCap).value_or(0);
    if (settings_.integer(find("conv_kernel_size")) > 0) {
      own.convolution_taps = settings_.count(find("conv_kernel_size"), kMostConvolutionTaps);
      own.convolution_group = settings_.count(find("conv_group_size"), kMaxWidth);
    }
    if (settings_.integer(find("selector_rank")) > 0) {
      own.selector_rank = settings_.count(find("selector_rank"), kMaxWidth);
      own.selector_candidates = settings_.count(find("selector_top_k"), kMaxCandidates);
    }
    own.target_layers = settings_.integer(find({"", "num_target_layers"}));
    own.target_width = settings_.integer(find("target_hidden_size"));
    own.vocabulary = settings_.integer(find({"", "vocab_size"}));
    return own;
  }

 private:
  // A folder has a setting in "dflash_config", at its top, or among the decoder's.
  Names find(Names names) {
    if (names.hugging_face.empty()) return names;
    for (const std::string_view place : {std::string_view("dflash_config."), std::string_view(), kNested}) {
      const Names placed{names.gguf, names_.emplace_back(std::string(place) + std::string(names.hugging_face))};
      if (settings_.contains(placed)) return placed;
    }
    return names;
  }
  Names find(const char* in_both) { return find({in_both, in_both}); }

  // Writers leave 0 where there is none.
  std::optional<float> factor(Names names) {
    const Names key = find(names);
    if (settings_.metadata().real(settings_.key(key)).value_or(0) == 0) return std::nullopt;
    return settings_.positive(key);
  }

  bool is_like_eagle() { return settings_.contains(find({"", "aux_hidden_state_layer_ids"})); }

  void refuse_other_computations() {
    const Names scale = find({"", "attention_value_scale"});
    if (factor(scale).value_or(1) != 1) settings_.refuse(scale, "Ridge does not scale attention's values");
    refuse_if_set(settings_, find({"", "shift_label"}), "shift a block's labels");
    for (const auto& [key, known] : {std::pair("markov_head_type", "vanilla"), std::pair("projector_type", "dspark")}) {
      const Names names = find({"", key});
      if (settings_.text(names).value_or(known) != known)
        settings_.refuse(names, format_text("Ridge computes only {}", known));
    }
    if (settings_.checkpoint().sidecar("mask_embedding.pt")) {
      throw InputError(
          "its mask token's embedding is in mask_embedding.pt, which Ridge does not read; use a GGUF of it");
    }
  }

  // "target_layer_ids" names the layers whose result is read, and the other two keys the layers after those.
  std::vector<uint32_t> taps() {
    const bool names_results = !settings_.from_gguf() && !is_like_eagle();
    const Names key = find({"target_layers", is_like_eagle() ? "aux_hidden_state_layer_ids" : "target_layer_ids"});
    const std::vector<int64_t> listed = settings_.metadata().integers(settings_.key(key));
    const auto is_layer = [](int64_t layer) { return layer >= 0 && layer <= kMaxLayers; };
    if (listed.empty() || listed.size() > kMostTaps || !std::ranges::all_of(listed, is_layer))
      settings_.refuse(key, format_text("Ridge needs 1 to {} of the model's layers", kMostTaps));
    std::vector<uint32_t> taps(listed.size());
    std::ranges::transform(listed, taps.begin(), [&](int64_t layer) { return layer + (names_results ? 1 : 0); });
    return taps;
  }

  uint32_t mask_token() {
    const std::string key =
        settings_.from_gguf() ? "tokenizer.ggml.mask_token_id" : settings_.key(find({"", "mask_token_id"}));
    const int64_t token = settings_.metadata().integer(key).value_or(-1);
    if (token < 0 || token > UINT32_MAX) throw InputError("it names no token in {}; download or convert it again", key);
    return token;
  }

  // For each layer, 1 or 0.
  std::vector<int64_t> windowed_layers(uint32_t layers) {
    if (settings_.flag(find({"", "use_swa"})) == true) return std::vector<int64_t>(layers, 1);
    const Names key = find({"attention.sliding_window_pattern", "layer_types"});
    if (settings_.flag(find({"", "use_sliding_window"})) == false ||
        (!settings_.from_gguf() && !settings_.contains(key)))
      return std::vector<int64_t>(layers);
    std::vector<int64_t> windowed;
    if (settings_.from_gguf()) {
      windowed = settings_.metadata().integers(settings_.key(key));
    } else {
      for (const std::string_view kind : settings_.metadata().texts(settings_.key(key))) {
        if (kind != "sliding_attention" && kind != "full_attention") settings_.refuse(key, "Ridge knows two kinds");
        windowed.push_back(kind == "sliding_attention" ? 1 : 0);
      }
    }
    if (windowed.size() != layers) settings_.refuse(key, format_text("there are {} layers", layers));
    return windowed;
  }

  // Where no flag says otherwise, the authors' code and vLLM make the layers with a window causal, and the others not.
  std::vector<BlockSettings::Layer> layer_kinds(uint32_t layers) {
    const Names own_size = find({"", "swa_window_size"});
    const Names size = settings_.contains(own_size) ? own_size : find(kWindow);
    const uint32_t window = settings_.integer(size) > 0 ? settings_.count(size, kMaxWindow) : 0;
    std::optional<bool> causal = settings_.flag(find(kCausal));
    if (!causal) causal = settings_.flag(find({"", "causal"}));
    const bool windows_are_causal = settings_.flag(find({"", "sliding_window_non_causal"})) != true && !is_assistant_;
    std::vector<BlockSettings::Layer> kinds;
    for (const int64_t windowed : window > 0 ? windowed_layers(layers) : std::vector<int64_t>(layers))
      kinds.push_back({windowed != 0 ? window : 0, causal.value_or(windowed != 0 && windows_are_causal)});
    return kinds;
  }

  Settings settings_;
  bool is_assistant_;  // Muse Glimmer's own drafter, whose windows are not causal, although no key says so
  std::deque<std::string> names_;
};

std::string_view without_prefix(std::string_view name, std::string_view prefix) {
  return name.substr(name.starts_with(prefix) ? prefix.size() : 0);
}

}  // namespace

BlockSettings read_block_settings(const Checkpoint& drafter, uint32_t layers, bool has_markov_head,
                                  std::string_view model_architecture) {
  return BlockReader(drafter, model_architecture).read(layers, has_markov_head);
}

Checkpoint as_decoder(const Checkpoint& drafter) {
  const bool from_gguf = drafter.container() == Container::Gguf;
  Checkpoint::Contents contents{.container = drafter.container(), .path = drafter.path()};
  const Settings settings(drafter, kBlockArchitecture);
  for (const bool nested : {true, false}) {
    for (const auto& [stored, value] : drafter.metadata().entries()) {
      const std::string_view key = without_prefix(stored, kNested);
      const bool is_own = std::ranges::any_of(kOwnKeys, [&](Names own) { return settings.key(own) == key; });
      if (stored.starts_with(kNested) == nested && !is_own && !key.starts_with("tokenizer."))
        contents.metadata.add(std::string(key), value);
    }
  }
  for (Tensor tensor : drafter.tensors()) {
    std::string name(without_prefix(tensor.name, "model."));
    if (name.starts_with("confidence_proj.")) name = "confidence_head." + name.substr(name.find("proj"));
    if (name == "encoder.fc.weight") name = "fc.weight";
    if (name == "encoder.output_norm_enc.weight") name = "hidden_norm.weight";
    if (std::ranges::count(kIrrelevantTensors, name) > 0) continue;
    if (!from_gguf) tensor.name = "model." + name + (name.ends_with("_codebook") ? ".weight" : "");
    contents.tensors.push_back(std::move(tensor));
  }
  return Checkpoint(std::move(contents));
}

}  // namespace ridge
