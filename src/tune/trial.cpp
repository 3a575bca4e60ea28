#include "tune/trial.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <optional>
#include <random>

#include "base/arithmetic.h"

namespace ridge {
namespace {

constexpr size_t kMostCopies = 8;

// One of a projection's input rows is beyond f16's range, as real activations can be.
constexpr uint32_t kOutlierRow = 3;
constexpr float kOutlierScale = 1e5F;

// A model's norms can have outliers in a few channels, and the check's tolerances would then depend on the model.
std::optional<Norm> with_unit_norms(std::optional<Norm> norm) {
  if (norm) std::ranges::fill(norm->weight, 1);
  return norm;
}

Attention with_unit_norms(Attention op) {
  op.query_norm = with_unit_norms(op.query_norm);
  op.key_norm = with_unit_norms(op.key_norm);
  return op;
}

// A block drafter's attention is in the head too, but a trial's head has no spans.
bool is_head_product(const Plan& model, uint32_t op) {
  return op >= model.trunk().size() && std::holds_alternative<Project>(model.ops[op]);
}

size_t copies_wanted(const Plan& model, std::span<const Group> groups, uint32_t depth) {
  uint64_t bytes = 0;
  size_t copies = 0;
  for (; copies < kMostCopies && bytes < kUncachedBytes; ++copies) {
    for (const Group& group : groups) {
      if (copies >= group.size()) continue;
      const Op& op = model.ops[group[copies]];
      bytes += std::holds_alternative<Mixture>(op) ? weight_work(op, kLargestTrialBatch).bytes
                                                   : std::min(bytes_read(op, depth), kMostHeadBytes);
    }
  }
  return copies;
}

}  // namespace

uint64_t bytes_read(const Op& op, uint32_t depth) {
  const StateSize state = state_size(op);
  return state.paged_bytes_per_token * depth + state.recurrent_bytes_per_slot + std::llround(weight_work(op, 1).bytes);
}

Trial::Trial(const Plan& model, std::span<const Group> groups, uint32_t depth)
    : depth_(depth),
      varied_(!std::holds_alternative<Project>(model.ops[groups[0][0]])),
      pages_(capacity(kLargestTrialBatch).pages),
      members_(groups.size()) {
  std::iota(pages_.begin(), pages_.end(), 0);
  const size_t copies = copies_wanted(model, groups, depth);
  PlanBuilder builder;
  uint32_t added = 0;
  for (const bool head : {false, true}) {
    for (size_t copy = 0; copy < copies; ++copy) {
      for (size_t group = 0; group < groups.size(); ++group) {
        if (copy >= groups[group].size() || is_head_product(model, groups[group][0]) != head) continue;
        add(builder, model.ops[groups[group][copy]], head);
        members_[group].push_back(added++ + gathered_.size());
      }
    }
  }
  plan_ = std::move(builder).finish();
}

Slice Trial::input(PlanBuilder& builder, uint32_t width, size_t use) {
  for (const auto& [known_use, slice] : inputs_) {
    if (known_use == use && slice.width == width) return slice;
  }
  return inputs_.emplace_back(use, builder.input(width)).second;
}

Slice Trial::gathered_input(PlanBuilder& builder, uint32_t width) {
  if (!gathered_.contains(width)) gathered_.emplace(width, builder.gather(input(builder, width, 0)));
  return gathered_.at(width);
}

void Trial::add(PlanBuilder& builder, const Op& op, bool in_head) {
  if (const auto* original = std::get_if<Attention>(&op)) {
    Attention attention = with_unit_norms(*original);
    size_t use = 0;
    for (Slice* slice : {&attention.query, &attention.key, &attention.value})
      *slice = input(builder, slice->width, use++);
    attention.lender.reset();
    attention.gate.reset();  // which no variant computes
    builder.attend(std::move(attention));
    return;
  }
  if (const auto* sparse = std::get_if<SparseAttention>(&op)) {
    add_sparse_attention(builder, *sparse);
    return;
  }
  if (const auto* original = std::get_if<DeltaNet>(&op)) {
    DeltaNet delta = *original;
    size_t use = 0;
    for (Slice* slice : {&delta.mixed, &delta.gate, &delta.alpha, &delta.beta})
      *slice = input(builder, slice->width, use++);
    delta.norm = *with_unit_norms(delta.norm);
    builder.delta_net(std::move(delta));
    return;
  }
  if (const auto* original = std::get_if<Mixture>(&op)) {
    Mixture mixture = *original;
    mixture.input = input(builder, mixture.input.width, 0);
    mixture.output = builder.input(mixture.output.width);
    mixture.norm = with_unit_norms(mixture.norm);
    mixture.router_norm = with_unit_norms(mixture.router_norm);
    builder.add_mixture(std::move(mixture));
    return;
  }
  add_projection(builder, std::get<Project>(op), in_head);
}

// Its inputs keep their places in the one buffer that they share.
void Trial::add_sparse_attention(PlanBuilder& builder, SparseAttention op) {
  Attention& inner = op.attention = with_unit_norms(op.attention);
  const std::array slices{&inner.query, &inner.key, &inner.value, &op.index_query, &op.index_key};
  uint32_t width = 0;
  for (const Slice* slice : slices) width = std::max(width, slice->offset + slice->width);
  for (Slice* slice : slices) slice->buffer = input(builder, width, 0).buffer;
  op.resident_tokens = UINT32_MAX;
  builder.attend_sparsely(std::move(op));
}

void Trial::add_projection(PlanBuilder& builder, Project op, bool in_head) {
  const Slice source = in_head ? gathered_input(builder, op.input.width) : input(builder, op.input.width, 0);
  if (in_head && op.parts.size() == 1 && op.parts[0].bias.empty()) {
    Matrix& weight = op.parts[0].weight;
    weight.rows = std::min(weight.rows, static_cast<uint32_t>(round_up(kMostHeadBytes / weight.row_bytes(), 256)));
  }
  if (op.epilogue == Epilogue::Store) {
    builder.project(source, with_unit_norms(op.norm), std::move(op.parts));
  } else if (is_gated(op.epilogue)) {
    builder.gate(source, with_unit_norms(op.norm), op.parts[0].weight, op.parts[1].weight, op.epilogue);
  } else {
    const Slice sum = builder.lasting(op.parts[0].weight.rows, in_head ? Rows::Outputs : Rows::Tokens);
    builder.add_projection(sum, source, op.parts[0].weight, op.parts[0].bias);
  }
}

Capacity Trial::capacity(uint32_t rows) const {
  const uint32_t context = depth_ + rows;
  return {.rows = rows, .outputs = kMostTrialOutputs, .context = context, .pages = ceil_div(context, kPageTokens)};
}

Batch Trial::batch(uint32_t rows) const { return batch_at(rows, depth_ - std::min(depth_, rows / 2)); }

Batch Trial::batch_at(uint32_t rows, uint32_t position) const {
  Batch batch{.tokens = std::vector<uint32_t>(rows), .spans = {{.rows = rows, .position = position, .pages = pages_}}};
  const bool runs_head = !gathered_.empty() && rows <= kMostTrialOutputs;
  for (uint32_t row = 0; runs_head && row < rows; ++row) batch.outputs.push_back({.row = row});
  return batch;
}

const std::vector<float>& Trial::input_values(uint32_t width, uint32_t draw) const {
  std::vector<float>& values = input_values_[{width, draw}];
  if (!values.empty()) return values;
  std::minstd_rand random(width + draw);
  std::uniform_real_distribution<float> distribution(-1.7F, 1.7F);
  values.resize(size_t{period()} * width);
  for (float& value : values) value = distribution(random);
  if (varied_) return values;
  for (float& value : std::span(values).subspan(size_t{kOutlierRow} * width, width)) value *= kOutlierScale;
  return values;
}

void Trial::write_inputs(Program& program, uint32_t rows, uint32_t draw) const {
  const uint32_t block_rows = round_up(std::min(rows, 128U), period());
  for (const auto& [use, slice] : inputs_) {
    const std::vector<float>& values = input_values(slice.width, draw);
    std::vector<float> block;
    while (block.size() < size_t{block_rows} * slice.width) block.insert(block.end(), values.begin(), values.end());
    // Inputs of one width that an op reads side by side must differ.
    std::ranges::rotate(block, block.begin() + use);
    for (uint32_t first = 0; first < rows; first += block_rows) {
      program.write(slice, first, std::span(block).first(size_t{std::min(block_rows, rows - first)} * slice.width));
    }
  }
}

void Trial::write_state(Program& program, uint32_t rows) const {
  const bool stateful = plan_.state().paged_bytes_per_token + plan_.state().recurrent_bytes_per_slot > 0;
  for (uint32_t position = 0; stateful && position < depth_; position += rows) program.run(batch_at(rows, position));
}

std::vector<double> Trial::group_seconds(std::span<const KernelTime> times) const {
  std::vector<double> by_op(plan_.ops.size());
  // A clock may be too coarse to see a kernel, and no time may be 0.
  for (const KernelTime& time : times) by_op[time.op] += time.usually_fused ? 0 : std::max(time.seconds, 1e-9);
  std::vector<double> seconds;
  for (const std::vector<uint32_t>& ops : members_) {
    double sum = 0;
    for (const uint32_t op : ops) sum += by_op[op];
    seconds.push_back(sum / ops.size());
  }
  return seconds;
}

}  // namespace ridge
