// The weight types, and views of matrices in them.

#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace ridge {

inline constexpr uint32_t kHfqTypeBase = 256;

// How weights are stored. The values are GGUF's type ids, or kHfqTypeBase plus those of an HFQ file.
enum class WeightType : uint32_t {
  F32 = 0,
  F16 = 1,
  Q4_0 = 2,
  Q4_1 = 3,
  Q5_0 = 6,
  Q5_1 = 7,
  Q8_0 = 8,
  Q2_K = 10,
  Q3_K = 11,
  Q4_K = 12,
  Q5_K = 13,
  Q6_K = 14,
  IQ2_XXS = 16,
  IQ2_XS = 17,
  IQ3_XXS = 18,
  IQ1_S = 19,
  IQ4_NL = 20,
  IQ3_S = 21,
  IQ2_S = 22,
  IQ4_XS = 23,
  IQ1_M = 29,
  BF16 = 30,
  TQ1_0 = 34,
  TQ2_0 = 35,
  MXFP4 = 39,
  Q1_0 = 41,
  Q2_0 = 42,
  HFQ4_G256 = kHfqTypeBase + 6,
  HFQ4_G128 = kHfqTypeBase + 7,
  HFQ6 = kHfqTypeBase + 8,
  MQ4 = kHfqTypeBase + 13,
  MQ6 = kHfqTypeBase + 15,
  MQ4_V2 = kHfqTypeBase + 44,
  MQ6_V2 = kHfqTypeBase + 47,
  MQ5_V2 = kHfqTypeBase + 48,
  MQ3_V2 = kHfqTypeBase + 49,
};

struct WeightTypeInfo {
  WeightType type;
  std::string_view name;
  uint32_t block_weights;
  uint32_t block_bytes;
  bool rotated = false;  // a block holds its weights after rotate() of rotation.h

  bool in_gguf() const { return static_cast<uint32_t>(type) < kHfqTypeBase; }
};

std::span<const WeightTypeInfo> weight_types();
const WeightTypeInfo& info(WeightType type);

constexpr bool is_float(WeightType type) {
  return type == WeightType::F32 || type == WeightType::F16 || type == WeightType::BF16;
}

// Writes `count` rows, one after another, as Matrix::data would hold them.
using RowGatherer = std::function<void(uint32_t first, uint32_t count, std::byte* target)>;

// A view of `rows` rows of `columns` weights, each row a run of blocks as a file lays them out. `data` may be
// unaligned.
struct Matrix {
  WeightType type = WeightType::F32;
  uint32_t rows = 0;
  uint32_t columns = 0;
  const std::byte* data = nullptr;
  std::shared_ptr<const void> owner;  // keeps `data` alive

  // Activation-aware (AWQ) scales, one per column, or null. The stored matrix was multiplied by these and then, for a
  // rotated type, rotated. So a product first divides its inputs by the scales, and then rotates them.
  std::shared_ptr<const std::vector<float>> input_scales;

  // Takes the place of `data` if the file has the weights in another order (scattered.h). rows_of() then reads them.
  std::shared_ptr<const RowGatherer> gatherer;

  size_t row_bytes() const { return size_t{columns} / info(type).block_weights * info(type).block_bytes; }
  size_t bytes() const { return rows * row_bytes(); }
  const std::byte* row(uint32_t index) const { return data + index * row_bytes(); }
};

// Whether both want their inputs scaled and rotated in the same way.
bool take_same_inputs(const Matrix& a, const Matrix& b);

}  // namespace ridge
