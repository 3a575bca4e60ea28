// The tower of SmolVLM and Idefics3: SigLIP on each tile, and one product of a square of patches.

#include <algorithm>
#include <array>

#include "model/towers/tower_builder.h"

namespace ridge {
namespace {

constexpr uint32_t kLongestSide = 4096;  // as in transformers
constexpr uint32_t kMostTilesAcross = 16;

constexpr auto kNames = std::to_array<Names>({{"model.fc", "modality_projection.proj"}});

constexpr ImageMarkers kMarkers{.in_template = "<image>",
                                .row = "<image>",
                                .before = "<fake_token_around_image>",
                                .after = "<fake_token_around_image>"};

}  // namespace

Tower load_smolvlm_tower(const Settings& settings) {
  const Shape shape = read_tower_shape(settings, {.layers = 12, .width = 1152, .heads = 16});
  const Settings scaling = settings.from_gguf() ? settings : settings.under("");
  const ImageGeometry usual{.sizing = ImageSizing::Tiled,
                            .resampling = Resampling::Lanczos,
                            .patch = settings.count({"patch_size", "patch_size"}, kLargestPatch, 32),
                            .merge = scaling.count({"projector.scale_factor", "scale_factor"}, kLargestMerge, 2),
                            .markers = kMarkers};
  TowerBuilder builder(settings, shape, kNames, {.geometry = usual});
  builder.set_tile_side(builder.read_position_grid());
  ImageGeometry& geometry = builder.tower.geometry;
  const uint32_t limit = std::min(kLongestSide, kMostTilesAcross * geometry.tile_side);
  geometry.longest_side =
      builder.processor.count({"preproc_image_size", "size.longest_edge"}, limit).value_or(geometry.tile_side);
  geometry.cuts = builder.processor.flag({"", "do_image_splitting"}, true);

  const Slice pixels = builder.add_pixels();
  const Slice patches = builder.add_layers(builder.weights.global().matrix("patch_embd", shape.width, pixels.width));
  const Slice merged = builder.plan.merge({.input = patches, .count = geometry.merge * geometry.merge});
  const Weights::Scope connector = builder.weights.outside();
  return builder.finish(merged, {},
                        connector.part("mm.model.fc", builder.rows_of(connector, "mm.model.fc"), merged.width));
}

}  // namespace ridge
