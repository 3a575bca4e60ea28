// Gemma 3's tower: SigLIP on one square, whose patches are averaged, normalised and projected.

#include <array>
#include <cmath>
#include <utility>

#include "format/matrix_views.h"
#include "model/towers/tower_builder.h"

namespace ridge {
namespace {

constexpr auto kNames = std::to_array<Names>({
    {"input_projection.weight", "mm_input_projection_weight"},
    {"input_projection", "mm_input_projection"},
    {"soft_emb_norm", "mm_soft_emb_norm"},
});

constexpr ImageMarkers kMarkers{.in_template = "<start_of_image>",
                                .row = "<image_soft_token>",
                                .before = "\n\n<start_of_image>",
                                .after = "<end_of_image>\n\n"};

// An mmproj file states this, and the others the tokens of an image.
uint32_t read_merge(const Settings& settings, uint32_t side) {
  if (settings.metadata().text("general.architecture") == "clip")
    return settings.count({"projector.scale_factor", ""}, kLargestMerge, 4);
  const uint32_t tokens =
      settings.under("").count({"gemma3.mm.tokens_per_image", "mm_tokens_per_image"}, kMostTilePatches, 256);
  return side / static_cast<uint32_t>(std::sqrt(tokens));
}

// Every writer stores it with a row for each input.
Matrix projection(const Weights::Scope& scope, uint32_t inputs) {
  const uint32_t outputs = scope.columns("mm.input_projection");
  const std::vector<float> stored = scope.floats("mm.input_projection.weight", {inputs, outputs});
  std::vector<float> values(stored.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = stored[i % inputs * outputs + i / inputs];
  return float_matrix(std::move(values), inputs);
}

}  // namespace

Tower load_gemma3_tower(const Settings& settings) {
  const Shape shape = read_tower_shape(settings, {.layers = 12, .width = 768, .heads = 12});
  const ImageGeometry usual{.sizing = ImageSizing::Square,
                            .resampling = Resampling::Bilinear,
                            .patch = settings.count({"patch_size", "patch_size"}, kLargestPatch, 16),
                            .markers = kMarkers};
  TowerBuilder builder(settings, shape, kNames, {.geometry = usual});
  const uint32_t side = builder.read_position_grid();
  const uint32_t merge = builder.tower.geometry.merge = read_merge(settings, side);
  builder.set_tile_side(side);

  const Slice pixels = builder.add_pixels();
  const Slice patches = builder.add_layers(builder.weights.global().matrix("patch_embd", shape.width, pixels.width));
  const Slice means = builder.plan.merge({.input = patches,
                                          .count = merge * merge,
                                          .scale = std::vector<float>(shape.width, 1),
                                          .bias = std::vector<float>(shape.width)});
  const Weights::Scope projector = builder.weights.outside();
  // A GGUF's writer has added the 1.
  return builder.finish(means, projector.norm("mm.soft_emb_norm", shape.width, settings.from_gguf() ? 0 : 1),
                        {projection(projector, shape.width)});
}

}  // namespace ridge
