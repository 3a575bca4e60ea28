#include "model/towers/tower_builder.h"

#include <cmath>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "model/towers/tower_tensors.h"

namespace ridge {

TowerBuilder::TowerBuilder(const Settings& settings, const Shape& dimensions, std::span<const Names> own_names,
                           Tower usual)
    : shape(dimensions),
      processor(settings),
      tensors(tower_tensors(settings.checkpoint(), own_names, shape.width)),
      weights(settings.checkpoint(), shape, tensors, "v."),
      tower(std::move(usual)),
      x(plan.input(shape.width)) {
  processor.apply_to(tower);
  tower.inputs.positions = x;
}

Slice TowerBuilder::add_pixels() {
  const uint32_t side = tower.geometry.patch;
  if (side % 2 != 0)
    throw InputError("the vision tower has patches of {} pixels, but Ridge needs an even number; use another model",
                     side);
  return tower.inputs.pixels = plan.input(side * side * Picture::kChannels);
}

uint32_t TowerBuilder::read_position_grid() {
  const Weights::Scope global = weights.global();
  const auto side = static_cast<uint32_t>(std::sqrt(global.rows("position_embd", kMostTilePatches)));
  tower.inputs.table = global.matrix("position_embd", side * side, shape.width);
  return side;
}

void TowerBuilder::set_tile_side(uint32_t patches) {
  ImageGeometry& geometry = tower.geometry;
  if (geometry.merge == 0 || patches % geometry.merge != 0) {
    throw InputError(
        "the vision tower's {} patches a side do not make whole tokens; download or convert the model again", patches);
  }
  geometry.tile_side = patches * geometry.patch;
  geometry.most_tokens = patches / geometry.merge * (patches / geometry.merge);
}

Slice TowerBuilder::add_turns(const Settings& settings, double usual_base) {
  const double base = settings.positive({"rope.freq_base", "rope_parameters.rope_theta"}, usual_base);
  const uint32_t count = shape.head_size / 4;
  for (uint32_t i = 0; i < count; ++i)
    tower.inputs.frequencies.push_back(static_cast<float>(std::pow(base, -static_cast<double>(i) / count)));
  // Whole rows of a buffer reach a GPU in one copy.
  return tower.inputs.turns = plan.input(round_up(shape.head_size, kColumnAlignment));
}

uint32_t TowerBuilder::rows_of(const Weights::Scope& scope, std::string_view stem) const {
  return round_up(scope.rows(stem, kMaxWidth), 4);  // any other number is then refused with the weight's shape
}

LayerNorm TowerBuilder::layer_norm(const Weights::Scope& scope, std::string_view stem, Slice input,
                                   Slice output) const {
  return {.input = input,
          .norm = scope.norm(stem, input.width),
          .bias = scope.floats(format_text("{}.bias", stem), {input.width}),
          .output = output};
}

Slice TowerBuilder::add_layers(Matrix patch_weights, std::optional<Slice> turns) {
  const Weights::Scope global = weights.global();
  const Project::Part embedding{std::move(patch_weights), global.floats("patch_embd.bias", {shape.width})};
  Slice branch = plan.project(tower.inputs.pixels, {}, {embedding})[0];
  const Slice normed = plan.input(shape.width);
  // Each norm first adds the branch before it to x.
  const auto add_and_normalise = [&](const Weights::Scope& scope, std::string_view stem) {
    LayerNorm op = layer_norm(scope, stem, x, normed);
    op.branch = branch;
    plan.append(std::move(op), {branch});
    return normed;
  };
  for (uint32_t l = 0; l < shape.layers; ++l) {
    const Weights::Scope layer = weights.layer(l);
    plan.begin_layer();
    branch = attend(layer, add_and_normalise(layer, "ln1"), turns);
    branch = feed_forward(layer, add_and_normalise(layer, "ln2"));
  }
  return add_and_normalise(global, "post_ln");
}

Slice TowerBuilder::attend(const Weights::Scope& layer, Slice input, std::optional<Slice> turns) {
  const auto part = [&](std::string_view stem) { return layer.part(stem, shape.width, shape.width); };
  const std::vector<Slice> parts = plan.project(input, {}, {part("attn_q"), part("attn_k"), part("attn_v")});
  for (const Slice heads : {parts[0], parts[1]}) {
    if (turns)
      plan.append(TurnHeads{.head_size = shape.head_size, .turns = turns, .gap = shape.head_size / 2, .output = heads});
  }
  const Slice mixed = plan.attend_fully(
      {.query = parts[0], .key = parts[1], .value = parts[2], .heads = shape.heads, .head_size = shape.head_size});
  return plan.project(mixed, {}, {part("attn_out")})[0];
}

Slice TowerBuilder::feed_forward(const Weights::Scope& layer, Slice input) {
  const Slice hidden = plan.project(input, {}, {layer.part("ffn_up", rows_of(layer, "ffn_up"), shape.width)})[0];
  plan.append(Activate{Activation::TanhGelu, hidden});
  return plan.project(hidden, {}, {layer.part("ffn_down", shape.width, hidden.width)})[0];
}

Tower TowerBuilder::finish(Slice input, std::optional<Norm> norm, Project::Part part) {
  plan.yield(plan.project(input, std::move(norm), {std::move(part)})[0]);
  weights.refuse_unused();
  tower.parameters = weights.parameters_used();
  tower.plan = std::move(plan).finish();
  return std::move(tower);
}

}  // namespace ridge
