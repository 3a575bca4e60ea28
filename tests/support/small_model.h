#pragma once

// A model with seeded random weights that is small enough for any back end to run thousands of tokens.

#include <cmath>
#include <cstdint>
#include <memory>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "graph/plan.h"

namespace ridge::test {

inline constexpr uint32_t kSmallVocabulary = 96;
inline constexpr uint32_t kSmallWidth = 64;

inline std::vector<uint32_t> random_tokens(uint32_t count, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<uint32_t> tokens(count);
  for (uint32_t& token : tokens) token = random() % kSmallVocabulary;
  return tokens;
}

class SmallModel {
 public:
  enum class Kind { Attention, Hybrid, WholeImages };

  // A draft head changes none of the model's weights. It scores the first third of the tokens, and listed ones.
  static Plan plan(Kind kind, bool with_draft_head = false) { return SmallModel(1).build(kind, with_draft_head); }

  static Plan mixture(uint32_t experts) {
    SmallModel model(1);
    Mixture op{.input = model.builder_.input(kSmallWidth), .router = model.matrix(experts), .chosen = 1};
    op.output = model.builder_.input(kSmallWidth);
    op.experts.assign(experts, {model.matrix(32), model.matrix(32), model.matrix(kSmallWidth, 32)});
    model.builder_.add_mixture(std::move(op));
    return std::move(model.builder_).finish();
  }

 private:
  explicit SmallModel(uint32_t seed) : random_(seed) {}

  Plan build(Kind kind, bool with_draft_head) {
    const Matrix table = matrix(kSmallVocabulary, kSmallWidth, 8);
    const Slice stream = builder_.embed_prompt(table);
    if (kind == Kind::Hybrid) {
      builder_.begin_layer();
      builder_.declare_hidden(stream);
      add_delta_net(stream);
    }
    builder_.begin_layer();
    builder_.declare_hidden(stream);
    add_attention(stream, kind == Kind::WholeImages);
    builder_.add_projection(stream, builder_.gate(stream, norm(kSmallWidth), matrix(64), matrix(64)),
                            matrix(kSmallWidth));
    const Matrix output = matrix(kSmallVocabulary, kSmallWidth, 2);
    builder_.declare_hidden(stream);
    if (with_draft_head) add_draft_head(stream, table, output);
    const Slice outputs = builder_.gather(stream);
    builder_.pick(builder_.project(outputs, norm(kSmallWidth), {{output}})[0]);
    return std::move(builder_).finish();
  }

  void add_draft_head(Slice stream, const Matrix& table, const Matrix& output) {
    const auto uneven = [&] { return Norm{normal(kSmallWidth, 1), 1e-6F}; };
    Join op{{}, stream, {}, uneven(), uneven(), uneven(), uneven()};
    builder_.begin_draft();
    const Slice drafted = builder_.join(table, std::move(op), matrix(kSmallWidth, 2 * kSmallWidth));
    add_attention(drafted);
    Matrix fixed = output;
    fixed.rows = kSmallVocabulary / 3 + 1;
    std::vector<uint32_t> tokens(fixed.rows);
    std::iota(tokens.begin(), tokens.end(), 0);
    builder_.end_draft(builder_.score({builder_.gather(drafted), uneven(), output, std::move(tokens)}, fixed));
  }

  void add_attention(Slice stream, bool sees_whole_images = false) {
    const auto parts = builder_.project(stream, norm(kSmallWidth), {{matrix(64)}, {matrix(32)}, {matrix(32)}});
    Attention op{.query = parts[0], .key = parts[1], .value = parts[2], .heads = 2, .kv_heads = 1, .head_size = 32};
    op.rope.frequencies = {1, 0.3F, 0.1F, 0.03F};
    op.rope.axes = {RopeAxis::Time, RopeAxis::Row, RopeAxis::Column, RopeAxis::Time};
    op.sees_whole_images = sees_whole_images;
    // Loud, so that one wrong page shows in the logits.
    builder_.add_projection(stream, builder_.attend(std::move(op)), matrix(kSmallWidth, 64, 4));
  }

  void add_delta_net(Slice stream) {
    const auto parts =
        builder_.project(stream, norm(kSmallWidth), {{matrix(128)}, {matrix(64)}, {matrix(2)}, {matrix(2)}});
    const Slice output = builder_.delta_net({.mixed = parts[0],
                                             .gate = parts[1],
                                             .alpha = parts[2],
                                             .beta = parts[3],
                                             .key_heads = 1,
                                             .value_heads = 2,
                                             .key_size = 32,
                                             .value_size = 32,
                                             .taps = 4,
                                             .convolution = normal(size_t{128} * 4, 0.5F),
                                             .decay_rate = {-0.01F, -0.3F},
                                             .decay_bias = {0, 0},
                                             .norm = norm(32)});
    builder_.add_projection(stream, output, matrix(kSmallWidth));
  }

  std::vector<float> normal(size_t count, float deviation) {
    std::vector<float> values(count);
    std::normal_distribution<float> distribution(0, deviation);
    for (float& value : values) value = distribution(random_);
    return values;
  }

  Matrix matrix(uint32_t rows, uint32_t columns = kSmallWidth, float gain = 1) {
    const auto values = std::make_shared<std::vector<float>>(
        normal(size_t{rows} * columns, gain / std::sqrt(static_cast<float>(columns))));
    return {WeightType::F32, rows, columns, reinterpret_cast<const std::byte*>(values->data()), values};
  }

  static Norm norm(uint32_t width) { return {std::vector<float>(width, 1), 1e-6F}; }

  PlanBuilder builder_;
  std::mt19937 random_;
};

}  // namespace ridge::test
