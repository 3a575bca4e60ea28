#include "graph/block_plan.h"

#include <functional>
#include <utility>

#include "base/arithmetic.h"

namespace ridge {
namespace {

using Branch = BlockNetwork::Branch;
using Layer = BlockNetwork::Layer;

// Builds the ops that feed the drafter, and then those that draft. A block's rows are few, so they lie in the buffers
// of outputs, and its ops count as a head's.
class BlockBuilder {
 public:
  BlockBuilder(const Plan& model, const BlockNetwork& network)
      : network_(network),
        plan_(model),
        block_(network.block),
        // Rings would keep a model without them from going back to any prefix.
        paged_(model.state().recurrent_bytes_per_slot == 0),
        tapped_(plan_.input(network.merge.columns)) {
    add_feeding();
    block_.first = block_.end_of_feeding = plan_.next_op();
    x_ = embed(network.embedding);
    for (const Layer& layer : network.layers) add_layer(layer);
    add_head();
    block_.end = plan_.next_op();
  }

  Plan insert_into(Plan model) &&;

 private:
  Attention attention_of_layer(const Layer& layer, std::span<const Slice> key_and_value) const {
    Attention op = layer.attention;
    op.key = key_and_value.front();
    op.value = key_and_value.back();
    op.paged_window = paged_;
    return op;
  }

  void add_feeding() {
    std::vector<Project::Part> parts;
    for (const Layer& layer : network_.layers)
      parts.insert(parts.end(), layer.key_and_value.begin(), layer.key_and_value.end());
    const Slice merged = plan_.project(tapped_, std::nullopt, {{network_.merge}})[0];
    const std::vector<Slice> results = plan_.project(merged, network_.merge_norm, std::move(parts));
    std::span unused(results);
    for (const Layer& layer : network_.layers) {
      feeders_.push_back(plan_.next_op());
      plan_.append(attention_of_layer(layer, unused.first(layer.key_and_value.size())));
      unused = unused.subspan(layer.key_and_value.size());
    }
  }

  Slice embed(Embed op) {
    const Slice output = op.output = plan_.lasting(op.table.columns, Rows::Outputs);
    plan_.append(std::move(op));
    return output;
  }

  // A product that lasts.
  Slice product(Slice input, std::optional<Norm> norm, Project::Part part) {
    const Slice result = plan_.lasting(part.weight.rows, Rows::Outputs);
    const Slice padded{result.buffer, 0, round_up(result.width, kColumnAlignment)};
    plan_.append(Project{input, std::move(norm), {std::move(part)}, Epilogue::Store, padded});
    return result;
  }

  // x += output inner(x, norm), with the branch's convolutions or its second norm
  void add_branch(const Branch& branch, const std::function<Slice(Slice, std::optional<Norm>)>& inner) {
    if (!branch.convolutions) {
      const Slice mixed = inner(x_, branch.norm);
      if (!branch.post_norm) return plan_.add_projection(x_, mixed, branch.output);
      const Slice result = plan_.project(mixed, std::nullopt, {{branch.output}})[0];
      plan_.add_normed({.input = result, .norm = *branch.post_norm, .base = x_, .scale = branch.scale, .output = x_});
      return;
    }
    const BlockNetwork::Convolutions& both = *branch.convolutions;
    const Slice changes = product(x_, branch.norm, {both.projection});
    const auto convolution = [&](uint32_t side, Slice input, Slice output) {
      const uint32_t width = changes.width / 2;
      const std::span base = std::span(both.base).subspan(side * both.base.size() / 2, both.base.size() / 2);
      return BlockConvolution{.input = input,
                              .norm = side == 0 ? std::optional(branch.norm) : std::nullopt,
                              .changes = {changes.buffer, side * width, width},
                              .base = {base.begin(), base.end()},
                              .group = both.group,
                              .adds = side == 1,
                              .output = output};
    };
    if (convolved_.width == 0) convolved_ = plan_.lasting(x_.width, Rows::Outputs);
    plan_.append(convolution(0, x_, convolved_));
    const Slice result = plan_.project(inner(convolved_, std::nullopt), std::nullopt, {{branch.output}})[0];
    plan_.append(convolution(1, result, x_), {result});
  }

  void add_layer(const Layer& layer) {
    add_branch(layer.mixing, [&](Slice input, std::optional<Norm> norm) {
      std::vector parts{layer.query};
      parts.insert(parts.end(), layer.key_and_value.begin(), layer.key_and_value.end());
      const std::vector<Slice> heads = plan_.project(input, std::move(norm), std::move(parts));
      Attention op = attention_of_layer(layer, std::span(heads).subspan(1));
      op.query = heads[0];
      owners_.push_back(plan_.next_op());
      return plan_.attend(std::move(op));
    });
    add_branch(layer.feeding_forward, [&](Slice input, std::optional<Norm> norm) {
      return plan_.gate(input, std::move(norm), layer.gate, layer.up, layer.gating);
    });
  }

  void add_head() {
    Norm scaled = network_.output_norm;
    for (float& weight : scaled.weight) weight *= network_.logit_scale;
    block_.logits = product(x_, std::move(scaled), {network_.output});
    if (network_.extras) block_.extras = product(x_, network_.output_norm, *network_.extras);
    if (!network_.markov) return plan_.append(Pick{block_.logits, network_.logit_cap});

    block_.chain = plan_.next_op();
    const Slice bias = product(embed({network_.markov->table}), std::nullopt, {network_.markov->weights});
    const Slice linked = plan_.lasting(bias.width, Rows::Outputs);
    plan_.append(ChainLink{block_.logits, bias, network_.logit_cap, block_.rows_for(0), linked});
    plan_.append(Pick{linked});
  }

  void insert_taps(Plan& model) const {
    const uint32_t width = tapped_.width / network_.taps.size();
    for (uint32_t i = 0; i < network_.taps.size(); ++i) {
      const HiddenState state = model.hidden[network_.taps[i]];
      const Op tap = Tap{state.slice, {tapped_.buffer, i * width, width}};
      model.insert(state.op, {&tap, 1});
    }
  }

  const BlockNetwork& network_;
  PlanBuilder plan_;
  BlockDraft block_;  // whose ops count from the first that is built here
  bool paged_;
  Slice tapped_;
  Slice x_;
  Slice convolved_;
  // Each layer's two attention ops. The later owns the cache, which so comes after any draft head's in saved state.
  std::vector<uint32_t> feeders_;
  std::vector<uint32_t> owners_;
};

Plan BlockBuilder::insert_into(Plan model) && {
  Plan built = std::move(plan_).finish();
  model.buffers = std::move(built.buffers);
  insert_taps(model);
  const uint32_t feeding = model.end_of_layers();
  model.insert(feeding, std::span(built.ops).first(block_.first));
  const uint32_t shift = model.start_of_head() - block_.first;
  model.insert(block_.first + shift, std::span(built.ops).subspan(block_.first));
  model.head_ops += block_.end - block_.first;
  for (size_t layer = 0; layer < feeders_.size(); ++layer)
    std::get<Attention>(model.ops[feeding + feeders_[layer]]).lender = owners_[layer] + shift;

  block_.first_feeding += feeding;
  block_.end_of_feeding += feeding;
  block_.first += shift;
  block_.end += shift;
  if (network_.markov) block_.chain += shift;
  model.block = std::move(block_);
  return model;
}

}  // namespace

Plan with_block_network(Plan plan, const BlockNetwork& network) {
  BlockBuilder builder(plan, network);
  return std::move(builder).insert_into(std::move(plan));
}

}  // namespace ridge
