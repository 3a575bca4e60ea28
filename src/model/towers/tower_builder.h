#pragma once

// The parts that vision towers share.

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "model/towers/tower.h"
#include "model/towers/tower_settings.h"
#include "model/weights.h"

namespace ridge {

// Builds a tower around its residual x, which holds the patches' positions at first.
class TowerBuilder {
 public:
  // The tower has its family's usual geometry and pixels, which the processor's settings then replace.
  TowerBuilder(const Settings& settings, const Shape& dimensions, std::span<const Names> own_names, Tower usual);

  const Shape shape;
  const ProcessorSettings processor;
  const std::vector<PlainTensor> tensors;
  Weights weights;
  Tower tower;
  PlanBuilder plan;
  const Slice x;

  // The input, for ImageGeometry::patch.
  Slice add_pixels();
  // The table of PatchInputs::Positions::Grid. Returns its side.
  uint32_t read_position_grid();
  // The same for a tower that takes only tiles of that side. Needs ImageGeometry::merge.
  void set_tile_side(uint32_t patches);
  // RoPE by both axes, each with half of a head's pairs.
  Slice add_turns(const Settings& settings, double usual_base);

  // The rows of a weight that the settings do not give, and that must be a multiple of 4.
  uint32_t rows_of(const Weights::Scope& scope, std::string_view stem) const;
  LayerNorm layer_norm(const Weights::Scope& scope, std::string_view stem, Slice input, Slice output) const;

  // SigLIP's body. Returns LayerNorm(x; post_ln), after x += patch_embd pixels and then, for each layer,
  //   x += attn_out Attention(LayerNorm(x; ln1));   x += ffn_down gelu(ffn_up LayerNorm(x; ln2))
  Slice add_layers(Matrix patch_weights, std::optional<Slice> turns = {});

  // Ends with the product that gives a token's row.
  Tower finish(Slice input, std::optional<Norm> norm, Project::Part part);

 private:
  Slice attend(const Weights::Scope& layer, Slice input, std::optional<Slice> turns);
  Slice feed_forward(const Weights::Scope& layer, Slice input);
};

// Each family's file has one of these.
Tower load_qwen_tower(const Settings& settings);
Tower load_gemma3_tower(const Settings& settings);
Tower load_gemma4_tower(const Settings& settings);
Tower load_gemma4_embedder(const Settings& settings);
Tower load_smolvlm_tower(const Settings& settings);

}  // namespace ridge
