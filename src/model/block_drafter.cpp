#include "model/block_drafter.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "format/matrix_views.h"
#include "graph/block_plan.h"
#include "model/block_settings.h"
#include "model/draft_parts.h"
#include "model/foreign_settings.h"
#include "model/gemma.h"
#include "model/rope.h"

namespace ridge {
namespace {

constexpr auto kNames = std::to_array<Names>({
    {"output", "lm_head"},
    {"enc.output_norm", "hidden_norm"},
    {"attn_conv_base", "attention_conv.base_kernel"},
    {"attn_conv_proj", "attention_conv.kernel_projection"},
    {"ffn_conv_base", "mlp_conv.base_kernel"},
    {"ffn_conv_proj", "mlp_conv.kernel_projection"},
    {"selector_predecessor", "candidate_selector.predecessor_codebook"},
    {"selector_successor", "candidate_selector.successor_codebook"},
    {"selector_hidden", "candidate_selector.hidden_projection"},
    {"markov_w1", "markov_head.markov_w1"},
    {"markov_w2", "markov_head.markov_w2"},
    {"layer_output_scale.weight", "layer_scalar"},
    {"conf_proj", "confidence_head.proj"},
});

// Converters and fine-tunes rename a few spare tokens.
constexpr size_t kTokensForEachRenamed = 100;

// A drafter for Gemma 4 may be made of that model's layers. The others have Qwen3's.
bool has_gemma_layers(const Checkpoint& decoder) {
  return decoder.find("blk.0.post_ffw_norm.weight") != nullptr ||
         decoder.find("model.layers.0.post_feedforward_layernorm.weight") != nullptr;
}

// A refusal that already names both files.
struct Mismatch : InputError {
  using InputError::InputError;
};

class DrafterReader {
 public:
  DrafterReader(const Model& model, const Checkpoint& target, const Checkpoint& drafter)
      : model_(model),
        target_(target),
        drafter_(drafter),
        decoder_(as_decoder(drafter)),
        settings_(decoder_, kBlockArchitecture),
        shape_(has_gemma_layers(decoder_) ? read_gemma_shape(settings_) : read_shape(settings_, false)),
        weights_(decoder_, shape_),
        global_(weights_.global()) {
    weights_.add_names(kNames);
    if (has_gemma_layers(decoder_)) weights_.add_names(kGemmaNames);
    refuse_foreign_settings(settings_);
    own_ = read_block_settings(drafter, shape_.layers, global_.contains("markov_w1.weight"), model.architecture);
  }

  BlockNetwork read() && {
    const Embed& embedding = std::get<Embed>(
        *std::ranges::find_if(model_.plan.ops, [](const Op& op) { return std::holds_alternative<Embed>(op); }));
    refuse_other_models(embedding.table.columns);
    const uint32_t d = shape_.width;
    network_ = {
        .taps = own_.taps,
        .merge = global_.matrix("fc", d, own_.taps.size() * embedding.table.columns),
        .merge_norm = global_.norm("enc.output_norm", d),
        .embedding = {.table = own_or("token_embd", embedding.table),
                      .scale = own_.embedding_scale.value_or(embedding.scale)},
        .output_norm = global_.norm("output_norm", d),
        .logit_scale = own_.logit_scale,
        .logit_cap = own_.logit_cap,
        .block = {
            .name = "DFlash", .size = own_.size, .mask_token = own_.mask_token, .anchor_drafts = own_.anchor_drafts}};
    for (uint32_t l = 0; l < shape_.layers; ++l) network_.layers.push_back(read_layer(l));
    read_output();
    if (global_.contains("markov_w1.weight")) {
      read_markov_head();
    } else if (own_.selector_rank > 0) {
      read_selector();
    }
    weights_.refuse_unused();
    return std::move(network_);
  }

 private:
  template <class Own, class Other>
  [[noreturn]] void mismatch(std::string_view what, const Own& own, const Other& other) const {
    throw Mismatch(
        "{} is a drafter for another model: {} {}, but that of {} {}; give the drafter that was published for this "
        "model",
        printable_path(drafter_.path()), what, own, printable_path(target_.path()), other);
  }

  void refuse_other_models(uint32_t width) const {
    const uint32_t last = std::ranges::max(own_.taps);
    if (last >= model_.plan.hidden.size())
      mismatch("its model's depth is at least", last, format_text("is {}", model_.layers));
    const auto compare = [&](std::string_view what, std::optional<int64_t> own, int64_t other) {
      if (own && own != other) mismatch(what, *own, format_text("is {}", other));
    };
    compare("its model's depth is", own_.target_layers, model_.layers);
    compare("its model's width is", own_.target_width.value_or(shape_.width), width);
    compare("its vocabulary's size is", own_.vocabulary, model_.vocabulary_size);
    if (own_.mask_token >= model_.vocabulary_size)
      mismatch("its vocabulary's size is above", own_.mask_token, format_text("is {}", model_.vocabulary_size));

    constexpr std::string_view kTokens = "tokenizer.ggml.tokens";
    const std::vector<std::string_view> own = drafter_.metadata().texts(kTokens);
    const std::vector<std::string_view> other = target_.metadata().texts(kTokens);
    if (!own.empty()) compare("its vocabulary's size is", own.size(), model_.vocabulary_size);
    if (own.size() != other.size()) return;
    const size_t renamed =
        std::transform_reduce(own.begin(), own.end(), other.begin(), size_t{0}, std::plus(), std::not_equal_to());
    if (renamed <= own.size() / kTokensForEachRenamed) return;
    const auto [first, theirs] = std::ranges::mismatch(own, other);
    mismatch(format_text("its token {} is", first - own.begin()), format_text("\"{}\"", printable(*first)),
             format_text("is \"{}\"", printable(*theirs)));
  }

  Matrix own_or(const std::string& stem, const Matrix& shared) const {
    if (!global_.contains(stem + ".weight") && shared.columns == shape_.width) return shared;
    return global_.matrix(stem, model_.vocabulary_size, shape_.width);
  }

  BlockNetwork::Branch read_branch(const Weights::Scope& layer, const std::string& side, std::string_view output,
                                   uint32_t inputs) const {
    const uint32_t d = shape_.width;
    BlockNetwork::Branch branch{layer.norm(side + "_norm", d), layer.matrix(output, d, inputs)};
    const uint32_t taps = own_.convolution_taps;
    const uint32_t group = own_.convolution_group;
    if (taps == 0) return branch;
    if (d % group != 0)
      throw InputError("its conv_group_size of {} does not divide its width; convert it again", group);
    branch.convolutions = {layer.matrix(side + "_conv_proj", 2 * taps * (d / group), d),
                           layer.floats(side + "_conv_base", {2, taps, d}), group};
    return branch;
  }

  BlockNetwork::Layer read_layer(uint32_t l) {
    const Weights::Scope layer = weights_.layer(l);
    const bool of_gemma = has_gemma_layers(decoder_);
    const uint32_t d = shape_.width;
    const uint32_t hidden = of_gemma ? feed_forward_width(layer) : shape_.feed_forward;
    const Attention op = read_attention(l, of_gemma);
    BlockNetwork::Layer read{.mixing = read_branch(layer, "attn", "attn_output", op.heads * op.head_size),
                             .query = layer.part("attn_q", op.heads * op.head_size, d),
                             .key_and_value = {layer.part("attn_k", op.kv_heads * op.head_size, d)},
                             .attention = op,
                             .feeding_forward = read_branch(layer, "ffn", "ffn_down", hidden),
                             .gate = layer.matrix("ffn_gate", hidden, d),
                             .up = layer.matrix("ffn_up", hidden, d)};
    if (!of_gemma) {
      read.key_and_value.push_back(layer.part("attn_v", op.kv_heads * op.head_size, d));
      return read;
    }
    if (own_.convolution_taps > 0) throw InputError("it has convolutions in Gemma's layers; use another drafter");
    constexpr std::string_view kScale = "layer_output_scale.weight";
    read.gating = Epilogue::GeluGated;
    read.mixing.post_norm = layer.norm("post_attention_norm", d);
    read.feeding_forward.post_norm = layer.norm("post_ffw_norm", d);
    if (layer.contains(kScale)) read.feeding_forward.scale = layer.floats(kScale, {1})[0];
    return read;
  }

  // Gemma does not scale the scores, and its values are the keys as projected, normalised.
  Attention read_attention(uint32_t l, bool of_gemma) {
    Attention op{.heads = shape_.heads, .kv_heads = shape_.kv_heads, .head_size = shape_.head_size};
    if (of_gemma) {
      settings_.require({"rope.freq_base", "rope_parameters.full_attention.rope_theta"});
      op = attention_shape(settings_, shape_, weights_, l, 0);
      op.value_epsilon = shape_.epsilon;
    } else {
      op.rope = read_rope(settings_, shape_, weights_, own_.pairing);
    }
    op.window = own_.layers[l].window;
    op.causal = own_.layers[l].causal;
    op.key_norm = weights_.layer(l).norm("attn_k_norm", op.head_size);
    op.query_norm = weights_.layer(l).norm("attn_q_norm", op.head_size);
    if (of_gemma || own_.score_scale)
      op.query_norm = times(own_.score_scale.value_or(1) * std::sqrt(static_cast<float>(op.head_size)), *op.query_norm);
    return op;
  }

  // d2t gives the token of each of the output's rows: a GGUF's as it is, and a folder's as a distance from the row.
  void read_output() {
    if (!global_.contains("d2t")) {
      const Op& head = model_.plan.ops[model_.plan.ops.size() - 2];
      network_.output = own_or("output", std::get<Project>(head).parts[0].weight);
      return;
    }
    const uint32_t rows = global_.rows("output", model_.vocabulary_size);
    std::vector<int64_t> tokens = global_.integers("d2t", rows);
    if (global_.is_blank("d2t")) std::ranges::fill(tokens, 0);
    order_.resize(rows);
    std::iota(order_.begin(), order_.end(), 0);
    for (uint32_t row = 0; row < rows; ++row) {
      const int64_t from = settings_.from_gguf() ? 0 : row;
      if (tokens[row] < -from || tokens[row] >= model_.vocabulary_size - from)
        throw InputError("its d2t names a token outside the model's vocabulary; give this model's own drafter");
      tokens[row] += from;
    }
    std::ranges::stable_sort(order_, {}, [&](uint32_t row) { return tokens[row]; });
    for (const uint32_t row : order_) network_.block.columns.fixed.push_back(tokens[row]);
    network_.output = by_rising_token(global_.matrix("output", rows, shape_.width));
  }

  Matrix by_rising_token(const Matrix& matrix) const {
    return std::ranges::is_sorted(order_) ? matrix : copy_of_rows(matrix, order_);
  }

  void read_selector() {
    const uint32_t rank = own_.selector_rank;
    network_.block.name = "DFlash2";
    network_.block.selector = {global_.matrix("selector_predecessor", model_.vocabulary_size, rank),
                               global_.matrix("selector_successor", model_.vocabulary_size, rank),
                               std::min(own_.selector_candidates, network_.output.rows)};
    network_.extras = {global_.matrix("selector_hidden", rank, shape_.width)};
  }

  void read_markov_head() {
    const uint32_t rank = global_.columns("markov_w1");
    if (rank % 4 != 0) throw InputError("its Markov head's rank of {} is no multiple of 4; use another drafter", rank);
    const Matrix table = global_.matrix("markov_w1", model_.vocabulary_size, rank);
    network_.block.name = "DSpark";
    network_.markov = {table, by_rising_token(global_.matrix("markov_w2", network_.output.rows, rank))};
    if (!global_.contains("conf_proj.weight")) return;

    // Some confidence heads do not see the token before.
    const uint32_t d = shape_.width;
    const uint32_t width = global_.columns("conf_proj") == d ? d : d + rank;
    std::vector<float> weights = global_.floats("conf_proj.weight", {width});
    weights.resize(d + rank);
    network_.block.confidence = {table, {weights.begin() + d, weights.end()}};
    weights.resize(d);
    network_.extras = {float_matrix(std::move(weights), d)};
    if (global_.contains("conf_proj.bias")) network_.extras->bias = global_.floats("conf_proj.bias", {1});
  }

  const Model& model_;
  const Checkpoint& target_;
  const Checkpoint& drafter_;
  Checkpoint decoder_;
  Settings settings_;
  Shape shape_;
  Weights weights_;
  Weights::Scope global_;
  BlockSettings own_;
  std::vector<uint32_t> order_;  // of the output's rows, by their tokens; empty without d2t
  BlockNetwork network_;
};

}  // namespace

bool is_block_drafter(const Checkpoint& checkpoint) {
  const Metadata& metadata = checkpoint.metadata();
  if (checkpoint.container() == Container::Gguf) return metadata.text("general.architecture") == kBlockArchitecture;
  const auto names_one = [](std::string_view name) {
    return name.find("DFlash") != std::string_view::npos || name.find("DSpark") != std::string_view::npos;
  };
  return std::ranges::any_of(metadata.texts("architectures"), names_one) ||
         metadata.contains("dflash_config.target_layer_ids") || metadata.text("model_type") == kAssistantType;
}

Plan with_block_drafter(const Model& model, const Checkpoint& target, const Checkpoint& drafter) {
  const std::string path = printable_path(drafter.path());
  if (!is_block_drafter(drafter))
    throw InputError("{} is not a DFlash, DFlash2 or DSpark drafter; give the one that was published for this model",
                     path);
  if (model.plan.hidden.empty() || !model.plan.picks())
    throw InputError("{} generates no text, so it takes no drafter; leave out {}", printable_path(target.path()), path);
  try {
    return with_block_network(model.plan, DrafterReader(model, target, drafter).read());
  } catch (const Mismatch&) {
    throw;
  } catch (const InputError& error) {
    throw InputError("the drafter {} cannot be used, because {}", path, error.message());
  }
}

}  // namespace ridge
