#include "ops/harness.h"

#include <cmath>
#include <cstring>
#include <map>

#include "backend/hip/hip_backend.h"
#include "base/error.h"
#include "base/half.h"
#include "support/backends.h"

namespace ridge::test {
namespace {

struct Scale {
  size_t offset;
  float size;
  bool single = false;  // f32 and not f16
};

std::vector<Scale> scales_of(WeightType type) {
  using enum WeightType;
  static const std::map<WeightType, std::vector<Scale>> kScales{
      {Q8_0, {{0, 1 / 74.0F}}},
      {Q4_0, {{0, 1 / 4.6F}}},
      {Q4_1, {{0, 1 / 4.6F}, {2, -1.6F}}},
      {Q5_0, {{0, 1 / 9.2F}}},
      {Q5_1, {{0, 1 / 9.2F}, {2, -1.7F}}},
      {Q2_K, {{80, 1 / 14.0F}, {82, 1 / 9.0F}}},
      {Q3_K, {{108, 1 / 43.0F}}},
      {Q4_K, {{0, 1 / 250.0F}, {2, 1 / 33.0F}}},
      {Q5_K, {{0, 1 / 500.0F}, {2, 1 / 32.0F}}},
      {Q6_K, {{208, 1 / 1370.0F}}},
      {IQ1_S, {{0, 1 / 7.2F}}},
      {IQ2_XXS, {{0, 1 / 53.0F}}},
      {IQ2_XS, {{0, 1 / 56.0F}}},
      {IQ2_S, {{0, 1 / 56.0F}}},
      {IQ3_XXS, {{0, 1 / 143.0F}}},
      {IQ3_S, {{0, 1 / 140.0F}}},
      {IQ4_NL, {{0, 1 / 68.0F}}},
      {IQ4_XS, {{0, 1 / 1250.0F}}},
      {TQ1_0, {{52, 1.2F}}},
      {TQ2_0, {{64, 0.8F}}},
      {Q1_0, {{0, 1}}},
      {Q2_0, {{0, 0.8F}}},
      {HFQ4_G256, {{0, 1 / 4.6F, true}, {4, -1.6F, true}}},
      {HFQ4_G128, {{0, 1 / 4.6F, true}, {4, -1.6F, true}}},
      {HFQ6, {{0, 1 / 18.5F, true}, {4, -1.7F, true}}},
      {MQ4, {{0, 1 / 4.6F, true}, {4, -1.6F, true}}},
      {MQ4_V2, {{0, 1 / 4.6F}, {2, -1.6F}, {4, 1 / 4.6F}, {6, -1.6F}}},
      {MQ6, {{0, 1 / 18.5F, true}, {4, -1.7F, true}}},
      {MQ3_V2, {{0, 1 / 2.3F}, {2, -1.5F}, {4, 1 / 2.3F}, {6, -1.5F}}},
      {MQ5_V2, {{0, 1 / 9.2F}, {2, -1.7F}, {4, 1 / 9.2F}, {6, -1.7F}}},
      {MQ6_V2, {{0, 1 / 18.5F}, {2, -1.7F}, {4, 1 / 18.5F}, {6, -1.7F}}},
  };
  return kScales.contains(type) ? kScales.at(type) : std::vector<Scale>();
}

// Of the two types that have no plain scale.
void set_exponent(WeightType type, std::byte* block) {
  if (type == WeightType::MXFP4) block[0] = (block[0] & std::byte{1}) | std::byte{124};
  if (type == WeightType::IQ1_M) block[55] = (block[55] & std::byte{0x0F}) | std::byte{0x30};
  if (type == WeightType::IQ1_M) block[53] &= std::byte{0x3F};
}

}  // namespace

std::vector<float> Random::normal(size_t count, float deviation, float mean) {
  std::normal_distribution<float> distribution(mean, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = distribution(engine_);
  return values;
}

Matrix Random::matrix(WeightType type, uint32_t rows, uint32_t columns) {
  Matrix matrix{type, rows, columns};
  // One byte in, because a file need not align its tensors.
  const auto storage = std::make_shared<std::vector<std::byte>>(matrix.bytes() + 1);
  const size_t block_bytes = info(type).block_bytes;
  const std::vector<Scale> scales = scales_of(type);
  std::uniform_real_distribution<float> weight(-1.7F, 1.7F);
  std::uniform_real_distribution<float> spread(0.7F, 1.3F);
  for (std::byte* block = storage->data() + 1; block < storage->data() + storage->size(); block += block_bytes) {
    if (is_float(type)) {
      const float value = weight(engine_);
      const auto bits = std::bit_cast<uint32_t>(value);
      const uint32_t stored = type == WeightType::F32   ? bits
                              : type == WeightType::F16 ? float_to_half(value)
                                                        : bits >> 16;
      std::memcpy(block, &stored, block_bytes);
      continue;
    }
    for (size_t i = 0; i < block_bytes; ++i) block[i] = static_cast<std::byte>(engine_());
    set_exponent(type, block);
    for (const Scale& scale : scales) {
      const float value = scale.size * spread(engine_);
      const uint32_t bits = scale.single ? std::bit_cast<uint32_t>(value) : float_to_half(value);
      std::memcpy(block + scale.offset, &bits, scale.single ? 4 : 2);
    }
  }
  matrix.data = storage->data() + 1;
  matrix.owner = storage;
  return matrix;
}

Comparison::Comparison(Backend& backend, const Plan& plan, const LoadOptions& options, const Plan* expected)
    : reference_backend_(make_reference_backend()),
      reference_(reference_backend_->load(expected != nullptr ? *expected : plan, {.capacity = options.capacity})),
      tested_(backend.load(plan, options)) {
  reference_->poison();
  tested_->poison();
}

void Comparison::write(Slice slice, const std::vector<float>& values) {
  reference_->write(slice, 0, values);
  tested_->write(slice, 0, values);
}

void Comparison::run(const Batch& batch) {
  reference_->run(batch);
  tested_->run(batch);
}

void Comparison::expect_close(Slice slice, uint32_t rows, double tolerance) {
  std::vector<float> expected(size_t{rows} * slice.width);
  std::vector<float> actual(expected.size());
  reference_->read(slice, 0, expected);
  tested_->read(slice, 0, actual);
  for (size_t start = 0; start < expected.size(); start += slice.width) {
    double squares = 0;
    for (size_t i = start; i < start + slice.width; ++i) squares += double{expected[i]} * expected[i];
    const double limit = tolerance * std::sqrt(squares / slice.width);
    for (size_t i = start; i < start + slice.width; ++i) {
      if (std::abs(actual[i] - expected[i]) <= limit) continue;
      FAIL() << "row " << start / slice.width << " of " << rows << ", column " << i - start << ": " << actual[i]
             << " is not within " << limit << " of " << expected[i];
    }
  }
}

std::vector<VariantInfo> variants_to_test(const Backend& backend, const Op& op, std::optional<size_t> turn) {
  std::vector<VariantInfo> variants = backend.variants(op);
  if (!requested_share && !(turn && backend.device().kind == DeviceKind::SoftwareGpu)) return variants;
  const size_t place = turn.value_or(0) + requested_share.value_or(0);
  std::map<std::string, std::vector<VariantInfo>> kernels;
  for (const VariantInfo& variant : variants) {
    const std::string& name = variant.name;
    std::string kernel = name.substr(0, name.find('_', name.starts_with("vec") ? 4 : 0));
    // A split product has one more shader, which a share must not miss.
    if (requested_share && name.find("_split") != std::string::npos) kernel += "_split";
    kernels[kernel].push_back(variant);
  }
  std::vector<VariantInfo> taken;
  taken.reserve(kernels.size());
  for (const auto& [kernel, all] : kernels) taken.push_back(all[place % all.size()]);
  return taken;
}

Batch batch_of(const std::vector<uint32_t>& span_rows) {
  Batch batch;
  for (const uint32_t rows : span_rows) {
    batch.spans.push_back({.rows = rows, .slot = static_cast<uint32_t>(batch.spans.size())});
    batch.tokens.resize(batch.tokens.size() + rows);
  }
  return batch;
}

std::unique_ptr<Backend> open_backend(const std::string& name) {
  if (name == "hip") {
    return make_hip_backend(0, {.settings = {{"streams", "2"}, {"copy_queue", "separate"}}},
                            {.make_host_experts = [] { return make_cpu_experts(2); }});
  }
  return name == "cpu" ? make_cpu_backend(3) : make_validated_vulkan(name == "vulkan_16x16");
}

std::vector<std::string> and_hip(std::vector<std::string> names) {
  try {
    list_hip_devices();
  } catch (const InputError&) {
    return names;
  }
  names.emplace_back("hip");
  return names;
}

}  // namespace ridge::test
