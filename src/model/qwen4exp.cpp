// Qwen3.8-Flash-Next: Qwen3.5's mixture of experts with four changes. The residual X is several streams, joined to each
// block by hyper-connections; attention is sparse; a layer adds n-gram embeddings; the delta rule's gate is a sigmoid.

#include <algorithm>
#include <array>
#include <utility>

#include "base/arithmetic.h"
#include "format/matrix_views.h"
#include "model/architectures.h"
#include "model/delta_layers.h"
#include "model/draft_parts.h"
#include "model/mixture.h"
#include "model/ngram_table.h"
#include "model/rope.h"

namespace ridge {
namespace {

constexpr auto kNames = std::to_array<Names>({
    {"hc_attn_norm", "attn_hyper_connection.hc_norm"},
    {"hc_attn_down", "attn_hyper_connection.input_mix_weight_down"},
    {"hc_attn_up", "attn_hyper_connection.input_mix_weight_up"},
    {"hc_attn_inject", "attn_hyper_connection.block_inject_weight"},
    {"hc_ffn_norm", "mlp_hyper_connection.hc_norm"},
    {"hc_ffn_down", "mlp_hyper_connection.input_mix_weight_down"},
    {"hc_ffn_up", "mlp_hyper_connection.input_mix_weight_up"},
    {"hc_ffn_inject", "mlp_hyper_connection.block_inject_weight"},
    {"output_hc_norm", "hyper_connection_mixer.hc_norm"},
    {"output_hc_down", "hyper_connection_mixer.input_mix_weight_down"},
    {"output_hc_up", "hyper_connection_mixer.input_mix_weight_up"},
    {"indexer.qk_proj", "self_attn.indexer.index_qk_proj"},
    {"indexer.q_norm", "self_attn.indexer.q_layernorm"},
    {"indexer.k_norm", "self_attn.indexer.k_layernorm"},
    {"ple_key", "ple.key_proj"},
    {"ple_value", "ple.value_proj"},
    {"ple_conv1d", "ple.conv1d"},
    {"ple_norm_key", "ple.norm_key"},
    {"ple_norm_query", "ple.norm_query"},
    {"ple_norm_conv", "ple.norm_conv"},
});

struct Sizes {
  uint32_t streams = 0;
  uint32_t rank = 0;
  uint32_t index_heads = 0;
  uint32_t index_size = 0;
  uint32_t budget = 0;  // blocks
};

Sizes read_sizes(const Settings& settings, const Shape& shape, const Rope& rope) {
  constexpr Names kRank{"hyper_connection.low_rank", "hc_lowrank"};
  constexpr Names kIndexSize{"attention.indexer.key_length", "indexer_head_dim"};
  constexpr Names kBudget{"attention.indexer.top_k", "indexer_budget"};
  constexpr Names kBlock{"attention.compress_ratios", "indexer_compress_ratio"};
  const Sizes sizes{
      .streams = settings.count({"hyper_connection.count", "hc_count"}, 16),
      .rank = settings.count(kRank, kMaxWidth),
      .index_heads = settings.count({"attention.indexer.head_count", "indexer_n_heads"}, 16),
      .index_size = settings.count(kIndexSize, 128),
      .budget = settings.count(kBudget, 16384) / kIndexBlock,
  };
  if (shape.width % kColumnAlignment != 0 || shape.width > 16384)
    settings.refuse({"embedding_length", "hidden_size"}, "Ridge needs a multiple of 32, up to 16384");
  if (shape.heads > 16 * shape.kv_heads)
    settings.refuse({"attention.head_count", "num_attention_heads"}, "Ridge needs at most 16 for each cache head");
  if (sizes.rank % 4 != 0) settings.refuse(kRank, "Ridge needs a multiple of 4");
  if (sizes.index_size % 8 != 0 || sizes.index_size < 2 * rope.frequencies.size())
    settings.refuse(kIndexSize, "Ridge needs a multiple of 8 that has room for RoPE");
  if (settings.integer(kBudget) != sizes.budget * kIndexBlock) settings.refuse(kBudget, "Ridge needs a multiple of 4");
  const std::vector<int64_t> blocks = settings.metadata().integers(settings.key(kBlock));
  // A converter may list 0 for every layer, though it writes the indexer's tensors.
  if (blocks.empty() || std::ranges::count(blocks, kIndexBlock) + std::ranges::count(blocks, 0) < std::ssize(blocks))
    settings.refuse(kBlock, "Ridge needs blocks of 4 tokens");
  return sizes;
}

class FlashNext {
 public:
  FlashNext(const Settings& settings, const Shape& shape, Weights& weights)
      : settings_(settings),
        shape_(shape),
        weights_(weights),
        rope_(read_multimodal_rope(settings, shape, weights)),
        sizes_(read_sizes(settings, shape, rope_)),
        d_(shape.width),
        wide_(sizes_.streams * d_),
        offset_(norm_offset(settings.from_gguf())),
        trunk_(workspace(Rows::Tokens)),
        head_(workspace(Rows::Outputs)) {}

  Plan build(const DraftHead* head) && {
    const std::vector<bool> recurrent = recurrent_layers(settings_, shape_);
    const std::vector<bool> with_ngrams = ngram_layers(settings_, shape_);
    // Every stream starts as the token's embedding.
    x_ = {.streams = plan_.lasting(wide_, Rows::Tokens),
          .count = sizes_.streams,
          .branch = plan_.embed_prompt(weights_.embedding())};
    for (uint32_t l = 0; l < shape_.layers; ++l) {
      plan_.declare_hidden(x_.streams);
      if (with_ngrams[l]) add_ngrams(weights_.layer(l));
      plan_.begin_layer();  // after the n-grams, so that a split model's saved state keeps its layout
      add_layer(weights_.layer(l), recurrent[l]);
    }
    plan_.declare_hidden(x_.streams);
    const Slice x = settled();
    if (head != nullptr) add_draft_head(*head, x);
    plan_.pick(plan_.project(final_mix(x, weights_.global(), "output_hc"), {}, {{weights_.output()}})[0]);
    return std::move(plan_).finish();
  }

 private:
  // What a hyper-connection computes. `low` holds the low rank's values, and then the strengths.
  struct Workspace {
    Slice y;
    Slice low;
    Slice n;
    Slice branch;
  };

  // Every norm but ssm_norm multiplies by 1 + w. Conversion to GGUF has added the 1.
  static float norm_offset(bool from_gguf) { return from_gguf ? 0 : 1; }

  Workspace workspace(Rows rows) {
    const uint32_t low = round_up(sizes_.rank, kColumnAlignment) + kColumnAlignment;
    return {plan_.lasting(wide_, rows), plan_.lasting(low, rows), plan_.lasting(d_, rows), plan_.lasting(d_, rows)};
  }

  // With S streams:   Y = N(X; norm) / S;   n = the sum over s of sigmoid(up silu(down Y))_s * Y_s
  Slice mix(Spread x, const Weights::Scope& scope, const std::string& stem, const Workspace& own,
            std::vector<Project::Part> more) {
    x.norm = scope.norm(stem + "_norm", wide_, offset_);
    for (float& weight : x.norm->weight) weight /= sizes_.streams;
    x.output = own.y;
    plan_.append(std::move(x));
    more.insert(more.begin(), {scope.matrix(stem + "_down", sizes_.rank, wide_)});
    plan_.append(Project{own.y, {}, std::move(more), Epilogue::Store, own.low});
    const Slice low{own.low.buffer, 0, sizes_.rank};
    plan_.append(Silu{low});
    const Slice gates = plan_.project(low, {}, {{scope.matrix(stem + "_up", wide_, sizes_.rank)}})[0];
    plan_.append(Blend{own.y, gates, own.branch, own.n}, {gates});
    return own.n;
  }

  // Returns a block's input n. Of what the block then adds to the branch:   X_s += 2 sigmoid(inject Y)_s * branch
  Slice connect(const Weights::Scope& layer, const std::string& stem) {
    const Slice n = mix(x_, layer, stem, trunk_, {{layer.matrix(stem + "_inject", sizes_.streams, wide_)}});
    x_.branch = trunk_.branch;
    x_.strengths = Slice{trunk_.low.buffer, round_up(sizes_.rank, kColumnAlignment), sizes_.streams};
    return n;
  }

  Slice final_mix(Slice x, const Weights::Scope& scope, const std::string& stem) {
    return mix({plan_.gather(x), sizes_.streams}, scope, stem, head_, {});
  }

  // X, with the last branch added.
  Slice settled() {
    if (x_.branch) plan_.append(x_);
    x_ = {x_.streams, sizes_.streams};
    return x_.streams;
  }

  void add_layer(const Weights::Scope& layer, bool recurrent) {
    const Slice n = connect(layer, "hc_attn");
    const Slice mixed = recurrent ? delta_net(layer, n) : attention(layer, n);
    plan_.add_projection(trunk_.branch, mixed, layer.matrix(recurrent ? "ssm_out" : "attn_output", d_, mixed.width));

    Mixture experts = read_mixture(shape_, layer);
    experts.input = connect(layer, "hc_ffn");
    experts.output = trunk_.branch;
    experts.renormalised = settings_.flag({"expert_weights_norm", "norm_topk_prob"}).value_or(true);
    plan_.add_mixture(std::move(experts));
  }

  Slice delta_net(const Weights::Scope& layer, Slice n) {
    DeltaNet op = read_delta_net(settings_, layer);
    op.sigmoid_gate |= settings_.from_gguf();  // no key says so
    return add_delta_net(plan_, n, {}, read_delta_inputs(layer, op, n.width), op);
  }

  Slice attention(const Weights::Scope& layer, Slice n) {
    std::vector<Project::Part> parts{{layer.matrix("attn_q", 2 * shape_.query_width(), d_)},
                                     {layer.matrix("attn_k", shape_.kv_width(), d_)},
                                     {layer.matrix("attn_v", shape_.kv_width(), d_)}};
    const uint32_t size = sizes_.index_size;
    const uint32_t queries = sizes_.index_heads * size;
    const bool sparse = layer.contains("indexer.q_norm.weight");
    if (layer.contains("indexer.qk_proj.weight")) {
      const Matrix both = layer.matrix("indexer.qk_proj", queries + size, d_);
      parts.insert(parts.end(), {{rows_of(both, 0, queries)}, {rows_of(both, queries, size)}});
    } else if (sparse) {
      parts.insert(parts.end(),
                   {{layer.matrix("indexer.q_proj", queries, d_)}, {layer.matrix("indexer.k_proj", size, d_)}});
    }
    const std::vector<Slice> inputs = plan_.project(n, {}, std::move(parts));
    Attention op{.query = inputs[0],
                 .key = inputs[1],
                 .value = inputs[2],
                 .heads = shape_.heads,
                 .kv_heads = shape_.kv_heads,
                 .head_size = shape_.head_size,
                 .gated = true,
                 .query_norm = layer.norm("attn_q_norm", shape_.head_size, offset_),
                 .key_norm = layer.norm("attn_k_norm", shape_.head_size, offset_),
                 .rope = rope_};
    if (!sparse && drafting_) return plan_.attend(std::move(op));  // some files give the head no indexer
    Norm query_norm = layer.norm("indexer.q_norm", size, offset_);
    return plan_.attend_sparsely({std::move(op), inputs[3], inputs[4], std::move(query_norm),
                                  layer.norm("indexer.k_norm", size, offset_), sizes_.budget});
  }

  // e = the table's rows for the token's n-grams;   X += NgramMix(ple_key e, ple_value e)
  void add_ngrams(const Weights::Scope& layer) {
    const Slice x = settled();
    NgramEmbed table = read_ngram_table(settings_, weights_, layer);
    const uint32_t order = table.multipliers.size();
    const Slice e = table.output = plan_.lasting(table.heads.size() * table.shards[0].columns, Rows::Tokens);
    plan_.append(std::move(table));
    const std::vector<Slice> inputs =
        plan_.project(e, {}, {{layer.matrix("ple_key", wide_, e.width)}, {layer.matrix("ple_value", d_, e.width)}});
    const uint32_t taps = settings_.count({"ple.conv_kernel", "ple_conv_kernel_size"}, 8);
    plan_.append(NgramMix{.key = inputs[0],
                          .value = inputs[1],
                          .key_norm = layer.norm("ple_norm_key", wide_, offset_),
                          .query_norm = layer.norm("ple_norm_query", wide_, offset_),
                          .convolution_norm = layer.norm("ple_norm_conv", wide_, offset_),
                          .taps = taps,
                          .dilation = order,
                          .convolution = layer.floats("ple_conv1d.weight", {wide_, taps}),
                          .output = x},
                 {inputs[0]});
  }

  // X'_s = eh_proj [N(token_embd[token]; enorm); N(the token before's X; hnorm)_s], then its own layer and final mix
  void add_draft_head(const DraftHead& head, Slice x) {
    Weights own(head.checkpoint, shape_);
    own.add_names(kNames);
    const Weights::Scope joint = own.draft_joint();
    const Matrix merge = read_draft_merge(head, joint, shape_);
    const bool from_gguf = head.checkpoint.container() == Container::Gguf;
    const float model_offset = std::exchange(offset_, norm_offset(from_gguf));
    drafting_ = true;
    const Join join{.stream = x,
                    .embedding_norm = joint.norm("nextn.enorm", d_, offset_),
                    .hidden_norm = joint.norm("nextn.hnorm", wide_, offset_)};
    plan_.begin_draft();
    x_ = {plan_.join(weights_.embedding(), join, merge), sizes_.streams};
    add_layer(own.draft_layer(), false);
    const Slice n = joint.contains("nextn.hc_head_norm.weight")
                        ? final_mix(settled(), joint, "nextn.hc_head")
                        : final_mix(settled(), from_gguf ? own.global() : joint, "output_hc");
    pick_drafts(plan_, head, n, {}, weights_.output());
    offset_ = model_offset;
  }

  const Settings& settings_;
  const Shape& shape_;
  Weights& weights_;
  Rope rope_;
  Sizes sizes_;
  uint32_t d_;
  uint32_t wide_;
  float offset_;
  bool drafting_ = false;
  PlanBuilder plan_;
  Workspace trunk_;
  Workspace head_;
  Spread x_;  // with any branch that is still to be added, which the next norm does on its way
};

}  // namespace

Plan plan_qwen4exp_with_head(const Settings& settings, const Shape& shape, Weights& weights, const DraftHead* head) {
  weights.add_names(kNames);
  return FlashNext(settings, shape, weights).build(head);
}

Plan plan_qwen4exp(const Settings& settings, const Shape& shape, Weights& weights) {
  return plan_qwen4exp_with_head(settings, shape, weights, nullptr);
}

}  // namespace ridge
