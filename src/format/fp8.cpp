#include "format/fp8.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/printable.h"
#include "format/codecs.h"

namespace ridge {
namespace {

constexpr std::string_view kScales = "_scale_inv";  // follows the matrix's name; in spite of it, they multiply
constexpr std::string_view kInputScale = "activation_scale";

// A sign, four bits of exponent and three of mantissa. There is no infinity.
constexpr std::array<float, 256> kValues = [] {
  std::array<float, 256> values{};
  for (uint32_t code = 0; code < 128; ++code) {
    const uint32_t exponent = code / 8;
    const uint32_t steps = exponent == 0 ? code : (8 + code % 8) << (exponent - 1);
    values[code] = static_cast<float>(steps) / 512;
    values[code + 128] = -values[code];
  }
  values[127] = values[255] = std::numeric_limits<float>::quiet_NaN();
  return values;
}();

// float_to_half is a library call where the build cannot assume F16C, too slow for a whole model. Ties round away from
// zero here, and what is not finite or too large becomes infinite.
uint16_t nearest_half(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t size = bits & 0x7FFFFFFF;
  constexpr uint32_t kLeastNormal = std::bit_cast<uint32_t>(0x1p-14F);
  // Adding a half leaves a subnormal's bits at the bottom of the sum.
  const uint32_t half = size < kLeastNormal ? std::bit_cast<uint32_t>(std::abs(value) + 0.5F) & 0x7FF
                                            : std::min((size - kLeastNormal + 0x1000) / 0x2000 + 0x400, 0x7C00U);
  return half | (bits >> 16 & 0x8000);
}

// Null unless the tensor is an FP8 matrix that has any.
const Tensor* scales_of(const Checkpoint& checkpoint, const Tensor* tensor) {
  if (tensor == nullptr || tensor->type_name != "F8_E4M3" || tensor->shape.size() != 2) return nullptr;
  return checkpoint.find(tensor->name + std::string(kScales));
}

// The rows and columns that share a scale. The blocks at the far edges may be smaller.
std::vector<uint64_t> block_shape(const Checkpoint& checkpoint, const Tensor& weights, const Tensor& scales) {
  std::vector<uint64_t> block = weights.shape;
  bool fits = weights.data.size() == weights.elements();
  if (scales.elements() > 1) {
    const std::vector<int64_t> stated = checkpoint.metadata().integers("quantization_config.weight_block_size");
    block.assign(stated.begin(), stated.end());
    fits = fits && block.size() == 2 && std::ranges::min(block) > 0 && std::ranges::max(block) <= UINT32_MAX &&
           scales.shape == std::vector{ceil_div(weights.shape[0], block[0]), ceil_div(weights.shape[1], block[1])};
  }
  if (fits) return block;
  throw InputError("{} is damaged: the FP8 tensor {} does not fit its shape or its scales; download it again",
                   printable_path(checkpoint.path()), printable(weights.name));
}

struct Widener {
  std::shared_ptr<const std::byte> codes;
  size_t columns;
  std::vector<uint64_t> block;
  Matrix scales;

  void operator()(uint32_t first, uint32_t count, std::byte* target) const {
    std::vector<float> factors(scales.columns);
    for (size_t row = first; row < size_t{first} + count; ++row) {
      decode_row(scales, row / block[0], factors);
      const std::byte* code = codes.get() + row * columns;
      const std::byte* const end_of_row = code + columns;
      for (const float factor : factors) {
        for (const std::byte* end = code + std::min<size_t>(block[1], end_of_row - code); code < end; ++code) {
          const uint16_t half = nearest_half(kValues[std::to_integer<uint8_t>(*code)] * factor);
          std::memcpy(target, &half, sizeof half);
          target += sizeof half;
        }
      }
    }
  }
};

}  // namespace

std::optional<Matrix> fp8_as_f16(const Checkpoint& checkpoint, const Tensor& tensor) {
  const Tensor* scales = scales_of(checkpoint, &tensor);
  if (scales == nullptr) return std::nullopt;
  const Widener widener{
      {tensor.owner, tensor.data.data()}, tensor.shape[1], block_shape(checkpoint, tensor, *scales), scales->matrix()};
  return Matrix{.type = WeightType::F16,
                .rows = static_cast<uint32_t>(tensor.shape[0]),
                .columns = static_cast<uint32_t>(tensor.shape[1]),
                .gatherer = std::make_shared<const RowGatherer>(widener)};
}

bool is_fp8_scale(const Checkpoint& checkpoint, std::string_view name) {
  const auto stem = [&](std::string_view ending) { return std::string(name.substr(0, name.size() - ending.size())); };
  const Tensor* weights = name.ends_with(kScales)       ? checkpoint.find(stem(kScales))
                          : name.ends_with(kInputScale) ? checkpoint.find(stem(kInputScale) + "weight")
                                                        : nullptr;
  return scales_of(checkpoint, weights) != nullptr;
}

}  // namespace ridge
