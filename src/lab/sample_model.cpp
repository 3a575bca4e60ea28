#include "lab/sample_model.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <random>
#include <span>
#include <utility>

#include "base/arithmetic.h"
#include "base/half.h"

namespace ridge {
namespace {

constexpr uint32_t kFullVocabulary = 248320;
constexpr uint32_t kFullHidden = 12288;
constexpr uint32_t kHeadSize = 256;
constexpr uint32_t kDeltaHeadSize = 128;
constexpr uint32_t kTaps = 4;
constexpr uint32_t kMostMatrices = 1024;
constexpr uint32_t kBlockWeights = 256;

// A weight is step * scale * code - least_step * least, with a scale and a least of 6 bits for each 32 codes.
struct Q4KBlock {
  uint16_t step;
  uint16_t least_step;
  std::array<uint8_t, 12> scales;
  std::array<uint32_t, 32> codes;
};

Norm norm(uint32_t width) { return {std::vector<float>(width, 1), 1e-6F}; }

std::vector<float> random_floats(size_t count, float deviation) {
  std::minstd_rand random(count);
  std::normal_distribution<float> distribution(0, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = distribution(random);
  return values;
}

Attention gated_attention(Slice query, Slice key, Slice value) {
  Rope rope{std::vector<float>(kHeadSize / 8)};
  for (size_t i = 0; i < rope.frequencies.size(); ++i)
    rope.frequencies[i] = std::pow(1e7F, -static_cast<float>(i) / rope.frequencies.size());
  return {.query = query,
          .key = key,
          .value = value,
          .heads = query.width / (2 * kHeadSize),
          .kv_heads = key.width / kHeadSize,
          .head_size = kHeadSize,
          .gated = true,
          .query_norm = norm(kHeadSize),
          .key_norm = norm(kHeadSize),
          .rope = rope};
}

}  // namespace

bool SampleSize::shrink() {
  if (layers > kFewestLayers) {
    layers -= kFewestLayers;
  } else if (width > kLeastWidth) {
    width /= 2;
  } else {
    return false;
  }
  return true;
}

SampleModel::SampleModel(SampleSize size)
    : size_(size),
      vocabulary_(round_up(scaled(kFullVocabulary) * size.layers / SampleSize::kAllLayers, 32)),
      blocks_((size_t{std::max(vocabulary_, scaled(kFullHidden))} * size.width / kBlockWeights + kMostMatrices) *
              sizeof(Q4KBlock)),
      plan_(build_plan()),
      other_ops_(build_other_ops()) {}

// Each run of 32 has one number for its scale and its least, so its weights lie evenly about 0.
void SampleModel::fill() {
  constexpr float kStep = 1.0F / 2048;
  std::mt19937 random(blocks_.size());
  for (Q4KBlock& block : std::span(blocks_.data<Q4KBlock>(), blocks_.size() / sizeof(Q4KBlock))) {
    block.step = float_to_half(kStep);
    block.least_step = float_to_half(7.5F * kStep);
    for (size_t i = 0; i < 4; ++i) {
      block.scales[i] = block.scales[i + 4] = 1 + random() % 15;
      block.scales[i + 8] = 0x11 * (1 + random() % 15);
    }
    for (uint32_t& codes : block.codes) codes = random();
  }
}

uint32_t SampleModel::scaled(uint32_t full) const {
  return std::max(full / (SampleSize::kFullWidth / size_.width), 1U);
}

Matrix SampleModel::matrix(uint32_t rows, uint32_t columns) {
  return {WeightType::Q4_K, rows, columns, blocks_.data() + sizeof(Q4KBlock) * matrices_++};
}

Slice SampleModel::add_attention(PlanBuilder& builder, Slice stream) {
  const uint32_t width = size_.width;
  const uint32_t keys = scaled(4) * kHeadSize;
  const std::vector<Slice> parts =
      builder.project(stream, norm(width), {{matrix(2 * width, width)}, {matrix(keys, width)}, {matrix(keys, width)}});
  return builder.attend(gated_attention(parts[0], parts[1], parts[2]));
}

Slice SampleModel::add_delta_rule(PlanBuilder& builder, Slice stream) {
  const uint32_t width = size_.width;
  const uint32_t heads = width / kDeltaHeadSize;
  const std::vector<Slice> parts = builder.project(
      stream, norm(width),
      {{matrix(2 * width, width)}, {matrix(width, width)}, {matrix(heads, width)}, {matrix(heads, width)}});
  return builder.delta_net({.mixed = parts[0],
                            .gate = parts[1],
                            .alpha = parts[2],
                            .beta = parts[3],
                            .key_heads = heads / 2,
                            .value_heads = heads,
                            .key_size = kDeltaHeadSize,
                            .value_size = kDeltaHeadSize,
                            .taps = kTaps,
                            .convolution = random_floats(size_t{2} * width * kTaps, 0.5F),
                            .decay_rate = std::vector<float>(heads, -0.1F),
                            .decay_bias = std::vector<float>(heads),
                            .norm = norm(kDeltaHeadSize)});
}

Plan SampleModel::build_plan() {
  const uint32_t width = size_.width;
  const uint32_t hidden = scaled(kFullHidden);
  PlanBuilder builder;
  const Slice stream = builder.embed(matrix(vocabulary_, width));
  for (uint32_t layer = 1; layer <= size_.layers; ++layer) {
    builder.begin_layer();
    const bool attends = layer % SampleSize::kFewestLayers == 0;
    const Slice mixed = attends ? add_attention(builder, stream) : add_delta_rule(builder, stream);
    builder.add_projection(stream, mixed, matrix(width, mixed.width));
    const Slice gated = builder.gate(stream, norm(width), matrix(hidden, width), matrix(hidden, width));
    builder.add_projection(stream, gated, matrix(width, hidden));
  }
  builder.pick(builder.project(builder.gather(stream), norm(width), {{matrix(vocabulary_, width)}})[0]);
  return std::move(builder).finish();
}

// A quarter of the experts of a layer of Qwen3.5 35B-A3B, and the attention of Qwen3.8-Flash-Next.
Plan SampleModel::build_other_ops() {
  const uint32_t width = std::max(scaled(2048), kBlockWeights);
  const uint32_t hidden = std::max(scaled(512), kBlockWeights);
  PlanBuilder builder;
  Mixture mixture{.input = builder.input(width), .norm = norm(width), .chosen = 8, .shared = 1};
  mixture.output = builder.input(width);
  mixture.experts.resize(std::max(scaled(64), 16U) + mixture.shared);
  for (Expert& expert : mixture.experts) expert = {matrix(hidden, width), matrix(hidden, width), matrix(width, hidden)};
  const auto router = std::make_shared<std::vector<float>>(random_floats(mixture.experts.size() * width, 0.02F));
  mixture.router = {WeightType::F32, static_cast<uint32_t>(mixture.experts.size()), width,
                    reinterpret_cast<const std::byte*>(router->data()), router};
  builder.add_mixture(std::move(mixture));

  constexpr uint32_t kIndexSize = 128;
  const uint32_t keys = scaled(2) * kHeadSize;
  const uint32_t queries = scaled(24) * 2 * kHeadSize;
  const uint32_t inputs = builder.input(queries + 2 * keys + 5 * kIndexSize).buffer;
  uint32_t taken = 0;
  const auto next = [&](uint32_t columns) { return Slice{inputs, std::exchange(taken, taken + columns), columns}; };
  const std::array slices{next(queries), next(keys), next(keys), next(4 * kIndexSize), next(kIndexSize)};
  builder.attend_sparsely({gated_attention(slices[0], slices[1], slices[2]), slices[3], slices[4], norm(kIndexSize),
                           norm(kIndexSize), 512});
  return std::move(builder).finish();
}

}  // namespace ridge
