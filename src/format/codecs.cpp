#include "format/codecs.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/half.h"
#include "format/matrix_views.h"
#include "format/packing.h"
#include "format/rotation.h"

namespace ridge {
namespace {

template <class T>
T load(const std::byte* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

float load_float(WeightType type, const std::byte* bytes) {
  if (type == WeightType::F32) return load<float>(bytes);
  return type == WeightType::F16 ? half_to_float(load<uint16_t>(bytes)) : bfloat_to_float(load<uint16_t>(bytes));
}

constexpr uint32_t field(uint32_t word, uint32_t first, uint32_t count) { return word >> first & ((1U << count) - 1); }

// A run of a packed unit, read as packing.h defines it.
class Run {
 public:
  Run(const Packing& packing, std::span<const uint32_t> table, const PackedUnit& unit, uint32_t index)
      : packing_(packing),
        table_(table),
        words_(unit.words[index].data()),
        factors_(&unit.factors[index / packing.factor_runs * packing.factor_bytes()]),
        extra_(unit.extras[index]),
        signs_(words_[packing.words - 1]) {
    if (!packing.even_signs) return;
    extra_ <<= 4;
    for (uint32_t i = 0; i < 4; ++i) {
      const uint32_t parity = std::popcount(signs_ & 3 * kEachByte << 2 * i) & 1;
      extra_ |= parity << i;
      signs_ ^= parity << (25 + 2 * i);
    }
  }

  void decode(float* weights) const {
    std::array<uint32_t, 8> quads;
    for (uint32_t i = 0; i < quads.size(); ++i) quads[i] = quad(i);
    const auto codes = std::bit_cast<std::array<int8_t, kRunWeights>>(quads);
    const auto centre = static_cast<int>(packing_.centre);
    const uint32_t size = kRunWeights / packing_.groups;
    for (uint32_t group = 0; group < packing_.groups; ++group) {
      const float scale = factor(0) * multiple(group);
      const float offset = packing_.has_minimum ? factor(1) * multiple(packing_.groups + group) : 0;
      for (uint32_t i = group * size; i < (group + 1) * size; ++i) weights[i] = scale * (codes[i] - centre) - offset;
    }
  }

 private:
  float factor(uint32_t index) const {
    if (packing_.factor_size == 0) return 1;
    return load_float(packing_.factor_size == 4 ? WeightType::F32 : WeightType::F16,
                      factors_ + index * packing_.factor_size);
  }

  float multiple(uint32_t index) const {
    const uint32_t bits = packing_.multiple_bits;
    if (bits == 0) return 1;
    const auto value = static_cast<int>(field(extra_, packing_.extra_code_bits() + index * bits, bits));
    if (packing_.multiples == Multiples::Signed) return value - (value >> (bits - 1) << bits);
    if (packing_.multiples == Multiples::Odd) return static_cast<float>(2 * value + 1) / (1 << packing_.halvings);
    return packing_.multiples == Multiples::Exponent ? std::ldexp(1.0F, value - 128) : value;
  }

  uint32_t bits_quad(uint32_t i) const {
    uint32_t quad = 0;
    for (uint32_t first = 0; first < packing_.words;) {
      const uint32_t bits = std::bit_floor(packing_.words - first);
      quad |= (words_[first + (i & (bits - 1))] >> (i & -bits) & kEachByte * ((1U << bits) - 1)) << first;
      first += bits;
    }
    return packing_.words == 1 ? 2 * quad : quad;
  }

  uint32_t index(uint32_t point) const {
    return field(words_[point / 4], point % 4 * 8, 8) | field(extra_, point * packing_.index_bits, packing_.index_bits)
                                                            << 8;
  }

  uint32_t with_signs(uint32_t magnitudes, uint32_t i) const {
    const uint32_t negative = signs_ >> i & kEachByte;
    return (magnitudes ^ negative * (2 * packing_.centre - 1)) + negative;
  }

  uint32_t trit_pair(uint32_t pair) const {
    const std::array sources{words_[0], words_[0] >> 8, field(extra_, 0, 8) | field(extra_, 8, 8) << 16,
                             field(extra_, 16, 2) << 6 | field(extra_, 18, 2) << 22};
    uint32_t fractions = sources[pair / 5] & 0x00FF00FF;
    for (uint32_t digit = 0; digit < pair % 5; ++digit) fractions = fractions * 3 & 0x00FF00FF;
    return fractions * 3 >> 8 & 0x00FF00FF;
  }

  uint32_t quad(uint32_t i) const {
    switch (packing_.coding) {
      case Coding::Bits:
        break;
      case Coding::Levels: {
        const uint32_t indices = bits_quad(i);
        uint32_t codes = 0;
        for (uint32_t bit = 0; bit < 32; bit += 8) codes |= (table_[field(indices, bit, 4)] & 255) << bit;
        return codes;
      }
      case Coding::Octets:
        return with_signs(table_[i % 2 * table_.size() / 2 + index(i / 2)], i);
      case Coding::Quads:
        return with_signs(table_[index(i)], i);
      case Coding::Ternary: {
        const bool lowered = field(extra_, packing_.groups == 1 ? 12 : 12 + i / 2, 1) != 0;
        return (table_[index(i / 2)] >> i % 2 * 4 & 3 * kEachByte) * 8 + (lowered ? 7 : 9) * kEachByte;
      }
      case Coding::Trits:
        return trit_pair(2 * i) | trit_pair(2 * i + 1) << 8;
    }
    return bits_quad(i);
  }

  const Packing& packing_;
  std::span<const uint32_t> table_;
  const uint32_t* words_;
  const std::byte* factors_;
  uint32_t extra_;
  uint32_t signs_;
};

}  // namespace

void decode_weights(WeightType type, const std::byte* blocks, std::span<float> weights) {
  const WeightTypeInfo file = info(type);
  if (is_float(type)) {
    for (size_t i = 0; i < weights.size(); ++i) weights[i] = load_float(type, blocks + i * file.block_bytes);
    return;
  }
  const Packing packing = packing_of(type);
  const Packer pack = packer_of(type);
  const std::span<const uint32_t> table = code_table(type);
  PackedUnit unit{};
  for (size_t first = 0; first < weights.size(); first += kUnitWeights) {
    const uint32_t runs = std::min<size_t>(weights.size() - first, kUnitWeights) / kRunWeights;
    pack(blocks + first / file.block_weights * file.block_bytes, runs, unit);
    for (uint32_t run = 0; run < runs; ++run)
      Run(packing, table, unit, run).decode(&weights[first + run * kRunWeights]);
  }
  if (file.rotated) rotate_back(weights);
}

void decode_row(const Matrix& matrix, uint32_t row, std::span<float> weights) {
  decode_weights(matrix.type, rows_of(matrix, row, 1).data, weights);
  if (!matrix.input_scales) return;
  for (size_t i = 0; i < weights.size(); ++i) weights[i] /= (*matrix.input_scales)[i];
}

}  // namespace ridge
