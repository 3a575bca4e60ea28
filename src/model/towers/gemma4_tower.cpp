// Gemma 4's tower, whose layers are like its language model's, and the embedder that takes its place in the 12B model.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "base/error.h"
#include "model/towers/tower_builder.h"

namespace ridge {
namespace {

constexpr uint32_t kUsualTokens = 280;
constexpr float kUnlimited = std::numeric_limits<float>::max();

constexpr auto kNames = std::to_array<Names>({
    {"weight", "linear.weight"},
    {"patch_embd", "patch_embedder.input_proj"},
    {"position_embd.weight", "patch_embedder.position_embedding_table"},
    {"ln1", "input_layernorm"},
    {"attn_q_norm", "self_attn.q_norm"},
    {"attn_k_norm", "self_attn.k_norm"},
    {"attn_out", "self_attn.o_proj"},
    {"attn_post_norm", "post_attention_layernorm"},
    {"ln2", "pre_feedforward_layernorm"},
    {"ffn_gate", "mlp.gate_proj"},
    {"ffn_up", "mlp.up_proj"},
    {"ffn_down", "mlp.down_proj"},
    {"ffn_post_norm", "post_feedforward_layernorm"},
    {"input_projection", "embedding_projection"},
    {"patch_norm.1", "patch_ln1"},
    {"patch_embd", "patch_dense"},
    {"patch_norm.2", "patch_ln2"},
    {"position_embd.weight", "pos_embedding"},
    {"patch_norm.3", "pos_norm"},
});

Tower usual_tower(const Settings& settings) {
  return {.geometry =
              {.sizing = ImageSizing::Budget,
               .resampling = Resampling::Bicubic,
               .patch = settings.count({"patch_size", "patch_size"}, kLargestPatch, 16),
               .merge = settings.count({"projector.scale_factor", "pooling_kernel_size"}, kLargestMerge, 3),
               .markers = {.in_template = "<|image|>", .row = "<|image|>", .before = "<|image>", .after = "<image|>"}},
          .inputs = {.mean = {0, 0, 0}, .deviation = {1, 1, 1}, .channels_last = !settings.from_gguf()}};
}

// The tables of positions, and the budget of tokens, whose longest side they must cover.
void read_axes(TowerBuilder& builder, PatchInputs::Positions lookup) {
  const Weights::Scope global = builder.weights.global();
  const auto table = std::ranges::find(builder.tensors, "v.position_embd.weight", &Tensor::name);
  ImageGeometry& geometry = builder.tower.geometry;
  const uint64_t rows = table == builder.tensors.end() ? 0 : table->elements() / builder.shape.width;
  const uint32_t places = std::clamp<uint64_t>(rows / 2, geometry.merge, kMaxWidth);
  const bool paired = lookup == PatchInputs::Positions::PairedAxes;
  builder.tower.inputs.lookup = lookup;
  builder.tower.inputs.table =
      global.stack("position_embd.weight", paired ? places : 2, paired ? 2 : places, builder.shape.width);

  const uint32_t token_pixels = geometry.token_side() * geometry.token_side();
  const uint32_t pixels =
      builder.processor.count({"image_max_pixels", ""}, UINT32_MAX).value_or(kUsualTokens * token_pixels);
  const uint32_t tokens = builder.processor.count({"", "max_soft_tokens"}, UINT32_MAX).value_or(pixels / token_pixels);
  geometry.most_tokens =
      std::clamp(tokens, 1U, std::min(places / geometry.merge, kMostTilePatches / geometry.merge / geometry.merge));
}

Norm plain_norm(uint32_t size, float epsilon) { return {std::vector<float>(size, 1), epsilon}; }

Tower project_tokens(TowerBuilder& builder, Slice tokens, float epsilon) {
  const Weights::Scope outside = builder.weights.outside();
  const uint32_t rows = builder.rows_of(outside, "mm.input_projection");
  return builder.finish(tokens, plain_norm(tokens.width, epsilon),
                        outside.part("mm.input_projection", rows, tokens.width));
}

// E2B and E4B limit each matrix's inputs and outputs, so there every product runs by itself.
class Gemma4TowerLayer {
 public:
  Gemma4TowerLayer(TowerBuilder& builder, uint32_t index, std::optional<Slice> spare)
      : builder_(builder), plan_(builder.plan), index_(index), layer_(builder.weights.layer(index)), spare_(spare) {}

  void add_attention(Slice turns) {
    const Shape& shape = builder_.shape;
    const uint32_t size = shape.head_size;
    const std::vector<Slice> parts = products(builder_.x, norm("ln1"), {"attn_q", "attn_k", "attn_v"}, shape.width);
    // Scores are not scaled, so this undoes the op's scale.
    Norm query_norm = layer_.norm("attn_q_norm", size);
    for (float& weight : query_norm.weight) weight *= std::sqrt(static_cast<float>(size));
    plan_.append(TurnHeads{size, std::move(query_norm), turns, size / 4, parts[0]});
    plan_.append(TurnHeads{size, layer_.norm("attn_k_norm", size), turns, size / 4, parts[1]});
    plan_.append(TurnHeads{.head_size = size, .norm = plain_norm(size, shape.epsilon), .output = parts[2]});
    const Slice mixed = plan_.attend_fully(
        {.query = parts[0], .key = parts[1], .value = parts[2], .heads = shape.heads, .head_size = size});
    add_branch(mixed, "attn_out", "attn_post_norm");
  }

  void add_feed_forward() {
    const uint32_t rows = builder_.rows_of(layer_, "ffn_up");
    const auto matrix = [&](std::string_view stem) { return layer_.matrix(stem, rows, builder_.shape.width); };
    const Slice hidden =
        spare_ ? products(builder_.x, norm("ln2"), {"ffn_gate"}, rows)[0]
               : plan_.gate(builder_.x, norm("ln2"), matrix("ffn_gate"), matrix("ffn_up"), Epilogue::GeluGated);
    if (spare_) {
      const Slice up = multiply_limited(builder_.x, norm("ln2"), "ffn_up", rows);
      Clamp gating = limits("ffn_up.output", up, hidden);
      gating.gated = true;
      plan_.append(std::move(gating), {up});
    }
    add_branch(hidden, "ffn_down", "ffn_post_norm");
  }

 private:
  Norm norm(std::string_view stem) const { return layer_.norm(stem, builder_.shape.width); }

  // A limit may be infinite.
  float limit(const std::string& name, float absent) const {
    const auto tensor = std::ranges::find(builder_.tensors, format_text("v.blk.{}.{}", index_, name), &Tensor::name);
    if (tensor == builder_.tensors.end() || tensor->elements() != 1) return absent;
    layer_.ignore_all(name);
    return std::clamp(tensor->floats()[0], -kUnlimited, kUnlimited);
  }

  Clamp limits(std::string_view stem, Slice input, Slice output) const {
    const float lowest = limit(format_text("{}_min", stem), -kUnlimited);
    const float highest = limit(format_text("{}_max", stem), kUnlimited);
    if (lowest <= highest) return {.input = input, .lowest = lowest, .highest = highest, .output = output};
    throw InputError("the limits of v.blk.{}.{} leave no value; download or convert the model again", index_, stem);
  }

  // An input without a norm has no other reader, and is limited in place.
  Slice multiply_limited(Slice input, const std::optional<Norm>& norm, std::string_view stem, uint32_t rows) {
    Clamp op = limits(format_text("{}.input", stem), input, norm ? spare_.value_or(input) : input);
    op.norm = norm;
    plan_.append(op);
    return plan_.project(op.output, {}, {layer_.part(stem, rows, input.width)})[0];
  }

  std::vector<Slice> products(Slice input, const std::optional<Norm>& norm,
                              std::initializer_list<std::string_view> stems, uint32_t rows) {
    std::vector<Project::Part> parts;
    std::vector<Slice> results;
    for (const std::string_view stem : stems) {
      if (spare_) {
        const Slice result = results.emplace_back(multiply_limited(input, norm, stem, rows));
        plan_.append(limits(format_text("{}.output", stem), result, result));
      } else {
        parts.push_back(layer_.part(stem, rows, input.width));
      }
    }
    return spare_ ? results : plan_.project(input, norm, std::move(parts));
  }

  void add_branch(Slice input, std::string_view stem, std::string_view post_norm) {
    const Slice branch = products(input, {}, {stem}, builder_.shape.width)[0];
    plan_.add_normed({.input = branch, .norm = norm(post_norm), .base = builder_.x, .output = builder_.x});
  }

  TowerBuilder& builder_;
  PlanBuilder& plan_;
  uint32_t index_;
  Weights::Scope layer_;
  std::optional<Slice> spare_;  // for a limited copy of x, if there are limits
};

// (sqrt(width) * the mean - std_bias) * std_scale
MergeRows pooling(TowerBuilder& builder) {
  const Weights::Scope global = builder.weights.global();
  const uint32_t width = builder.shape.width;
  const uint32_t merge = builder.tower.geometry.merge;
  const bool standardises = global.contains("std_scale");
  MergeRows op{.input = builder.x,
               .count = merge * merge,
               .scale = standardises ? global.floats("std_scale", {width}) : std::vector<float>(width, 1),
               .bias = standardises ? global.floats("std_bias", {width}) : std::vector<float>(width)};
  for (uint32_t i = 0; i < width; ++i) {
    op.bias[i] *= -op.scale[i];
    op.scale[i] *= std::sqrt(static_cast<float>(width));
  }
  return op;
}

}  // namespace

Tower load_gemma4_tower(const Settings& settings) {
  const Shape shape = read_tower_shape(settings, {.layers = 16, .width = 768, .heads = 12});
  TowerBuilder builder(settings, shape, kNames, usual_tower(settings));
  read_axes(builder, PatchInputs::Positions::Axes);
  // The tower itself goes on to take 2 * pixel - 1.
  PatchInputs& inputs = builder.tower.inputs;
  for (size_t i = 0; i < inputs.mean.size(); ++i) {
    inputs.deviation[i] /= 2;
    inputs.mean[i] += inputs.deviation[i];
  }
  inputs.column_first = true;
  const Slice turns = builder.add_turns(settings, 100);
  const Slice pixels = builder.add_pixels();
  builder.plan.add_projection(builder.x, pixels,
                              builder.weights.global().matrix("patch_embd", shape.width, pixels.width));

  std::optional<Slice> spare;
  if (builder.weights.layer(0).contains("attn_q.input_max")) spare = builder.plan.input(shape.width);
  for (uint32_t l = 0; l < shape.layers; ++l) {
    builder.plan.begin_layer();
    Gemma4TowerLayer layer(builder, l, spare);
    layer.add_attention(turns);
    layer.add_feed_forward();
  }
  return project_tokens(builder, builder.plan.merge(pooling(builder)), shape.epsilon);
}

Tower load_gemma4_embedder(const Settings& settings) {
  constexpr Names kWidth{"embedding_length", "mm_embed_dim"};
  const Shape shape{.width = settings.count(kWidth, kWidestTower, 3840), .epsilon = 1e-5F};
  if (shape.width % 4 != 0) settings.refuse(kWidth, "Ridge needs a multiple of 4");
  // A token is one large patch.
  Tower usual = usual_tower(settings);
  usual.geometry.patch *= std::exchange(usual.geometry.merge, 1);
  TowerBuilder builder(settings, shape, kNames, std::move(usual));
  read_axes(builder, settings.from_gguf() ? PatchInputs::Positions::Axes : PatchInputs::Positions::PairedAxes);

  const Weights::Scope global = builder.weights.global();
  PlanBuilder& plan = builder.plan;
  const Slice pixels = builder.add_pixels();
  plan.append(builder.layer_norm(global, "patch_norm.1", pixels, pixels));
  const Slice embedded = plan.project(pixels, {}, {global.part("patch_embd", shape.width, pixels.width)})[0];
  plan.append(builder.layer_norm(global, "patch_norm.2", embedded, embedded));
  LayerNorm last = builder.layer_norm(global, "patch_norm.3", builder.x, builder.x);
  last.branch = embedded;
  plan.append(std::move(last), {embedded});
  return project_tokens(builder, plan.merge({.input = builder.x, .count = 1}),
                        settings.positive({"attention.layer_norm_epsilon", "rms_norm_eps"}, 1e-6));
}

}  // namespace ridge
