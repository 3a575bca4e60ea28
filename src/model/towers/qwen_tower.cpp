// The tower of Qwen3.5 and later: images keep their size, RoPE follows both axes, and an MLP merges four patches.

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "format/matrix_views.h"
#include "model/towers/tower_builder.h"

namespace ridge {
namespace {

constexpr uint32_t kUsualFewestTokens = 64;
constexpr uint32_t kFrames = 2;

constexpr auto kNames = std::to_array<Names>({
    {"patch_embd", "patch_embed.proj"},
    {"patch_embd", "patch_embed"},
    {"position_embd", "pos_embed"},
    {"blk", "blocks"},
    {"ln1", "norm1"},
    {"ln2", "norm2"},
    {"attn_qkv", "attn.qkv"},
    {"attn_out", "attn.proj"},
    {"ffn_up", "mlp.linear_fc1"},
    {"ffn_down", "mlp.linear_fc2"},
    {"post_ln", "merger.norm"},
    {"mm.0", "v.merger.linear_fc1"},
    {"mm.2", "v.merger.linear_fc2"},
});

// The convolution takes two frames of a video. An image is both, so their weights are added.
Matrix patch_weights(const Weights::Scope& global, uint32_t rows, uint32_t columns) {
  if (global.contains("patch_embd.weight.1")) {
    std::vector<float> sum = global.floats("patch_embd.weight", {rows, columns});
    std::ranges::transform(sum, global.floats("patch_embd.weight.1", {rows, columns}), sum.begin(), std::plus());
    return float_matrix(std::move(sum), columns);
  }
  const std::vector<float> frames = global.floats("patch_embd.weight", {rows, uint64_t{kFrames} * columns});
  const size_t plane = columns / Picture::kChannels;
  std::vector<float> sum(frames.size() / kFrames);
  for (size_t first = 0; first < sum.size(); first += plane) {
    const float* frame = &frames[first * kFrames];
    std::transform(frame, frame + plane, frame + plane, &sum[first], std::plus());
  }
  return float_matrix(std::move(sum), columns);
}

void read_limits(const ProcessorSettings& processor, ImageGeometry& geometry) {
  const uint32_t token_pixels = geometry.token_side() * geometry.token_side();
  const uint32_t limit = kMostTilePatches * geometry.patch * geometry.patch;
  const auto pixels = [&](Names first, Names second, uint32_t usual) {
    return processor.count(first, limit).value_or(processor.count(second, limit).value_or(usual));
  };
  geometry.fewest_pixels = pixels({"image_min_pixels", "min_pixels"}, {"shortest_edge", "size.shortest_edge"},
                                  kUsualFewestTokens * token_pixels);
  const uint32_t most = pixels({"image_max_pixels", "max_pixels"}, {"longest_edge", "size.longest_edge"}, limit);
  geometry.most_tokens = std::max(most / token_pixels, 1U);
}

}  // namespace

Tower load_qwen_tower(const Settings& settings) {
  Shape shape = read_tower_shape(settings, {.layers = 27, .width = 1152, .heads = 16});
  shape.epsilon = 1e-6F;  // an mmproj file states the language model's
  const ImageGeometry geometry{.sizing = ImageSizing::Native,
                               .resampling = Resampling::Bicubic,
                               .patch = settings.count({"patch_size", "patch_size"}, kLargestPatch, 16),
                               .merge = settings.count({"spatial_merge_size", "spatial_merge_size"}, kLargestMerge, 2),
                               .markers = {.in_template = "<|image_pad|>",
                                           .row = "<|image_pad|>",
                                           .opening = "<|vision_start|>",
                                           .closing = "<|vision_end|>"}};
  TowerBuilder builder(settings, shape, kNames, {.geometry = geometry});
  read_limits(builder.processor, builder.tower.geometry);
  builder.read_position_grid();
  const Slice pixels = builder.add_pixels();
  const Slice turns = builder.add_turns(settings, 1e4);
  const Slice patches = builder.add_layers(patch_weights(builder.weights.global(), shape.width, pixels.width), turns);

  const Weights::Scope merger = builder.weights.outside();
  const Slice merged = builder.plan.merge({.input = patches, .count = geometry.merge * geometry.merge});
  const Slice hidden = builder.plan.project(merged, {}, {merger.part("mm.0", merged.width, merged.width)})[0];
  builder.plan.append(Activate{Activation::Gelu, hidden});
  return builder.finish(hidden, {}, merger.part("mm.2", builder.rows_of(merger, "mm.2"), hidden.width));
}

}  // namespace ridge
