// The look-up tables of the weight types whose codes are indices.

#include <map>
#include <vector>

#include "format/grids.h"
#include "format/packing.h"

namespace ridge {
namespace {

using Table = std::vector<uint32_t>;

Table level_table(WeightType type, const std::array<int8_t, 16>& levels) {
  const auto code = [&](uint32_t index) { return (levels[index] + packing_of(type).centre) & 255; };
  Table table(256 + 4);
  for (uint32_t i = 0; i < 256; ++i) table[i] = code(i % 16) | code(i / 16) << 16;
  for (uint32_t i = 0; i < 16; ++i) table[256 + i / 4] |= code(i) << i % 4 * 8;
  return table;
}

Table grid_table(WeightType type, std::span<const int8_t> levels, std::span<const uint16_t> points) {
  const Packing packing = packing_of(type);
  const uint32_t coordinates = kRunWeights / packing.points();
  const uint32_t bits = 16 / coordinates;
  Table table(points.size() * coordinates / 4);
  for (size_t point = 0; point < points.size(); ++point) {
    for (uint32_t i = 0; i < coordinates; ++i) {
      const uint32_t code = levels[points[point] >> i * bits & ((1 << bits) - 1)] + packing.centre;
      table[i / 4 * points.size() + point] |= code << i % 4 * 8;
    }
  }
  return table;
}

Table ternary_table() {
  static_assert(grids::kIq1SLevels == std::array<int8_t, 3>{-1, 0, 1});
  Table table(grids::kIq1SPoints.size());
  for (size_t point = 0; point < table.size(); ++point) {
    for (uint32_t i = 0; i < 8; ++i)
      table[point] |= (grids::kIq1SPoints[point] >> 2 * i & 3) << (i % 4 * 8 + i / 4 * 4);
  }
  return table;
}

}  // namespace

std::span<const uint32_t> code_table(WeightType type) {
  using enum WeightType;
  using namespace grids;
  static const std::map<WeightType, Table> kTables{
      {IQ1_S, ternary_table()},
      {IQ2_XXS, grid_table(IQ2_XXS, kIq2XxsLevels, kIq2XxsPoints)},
      {IQ2_XS, grid_table(IQ2_XS, kIq2XsLevels, kIq2XsPoints)},
      {IQ2_S, grid_table(IQ2_S, kIq2SLevels, kIq2SPoints)},
      {IQ3_XXS, grid_table(IQ3_XXS, kIq3XxsLevels, kIq3XxsPoints)},
      {IQ3_S, grid_table(IQ3_S, kIq3SLevels, kIq3SPoints)},
      {IQ4_NL, level_table(IQ4_NL, kIq4Levels)},
      {MXFP4, level_table(MXFP4, kFp4Levels)},
  };
  const auto found = kTables.find(type == IQ1_M ? IQ1_S : type == IQ4_XS ? IQ4_NL : type);
  return found == kTables.end() ? std::span<const uint32_t>() : found->second;
}

}  // namespace ridge
