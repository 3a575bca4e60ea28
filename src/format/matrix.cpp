#include "format/matrix.h"

#include <algorithm>
#include <array>

namespace ridge {
namespace {

using enum WeightType;

constexpr auto kTypes = std::to_array<WeightTypeInfo>({
    {F32, "F32", 1, 4},
    {F16, "F16", 1, 2},
    {BF16, "BF16", 1, 2},
    {Q8_0, "Q8_0", 32, 34},
    {Q4_0, "Q4_0", 32, 18},
    {Q4_1, "Q4_1", 32, 20},
    {Q5_0, "Q5_0", 32, 22},
    {Q5_1, "Q5_1", 32, 24},
    {Q2_K, "Q2_K", 256, 84},
    {Q3_K, "Q3_K", 256, 110},
    {Q4_K, "Q4_K", 256, 144},
    {Q5_K, "Q5_K", 256, 176},
    {Q6_K, "Q6_K", 256, 210},
    {IQ1_S, "IQ1_S", 256, 50},
    {IQ1_M, "IQ1_M", 256, 56},
    {IQ2_XXS, "IQ2_XXS", 256, 66},
    {IQ2_XS, "IQ2_XS", 256, 74},
    {IQ2_S, "IQ2_S", 256, 82},
    {IQ3_XXS, "IQ3_XXS", 256, 98},
    {IQ3_S, "IQ3_S", 256, 110},
    {IQ4_NL, "IQ4_NL", 32, 18},
    {IQ4_XS, "IQ4_XS", 256, 136},
    {TQ1_0, "TQ1_0", 256, 54},
    {TQ2_0, "TQ2_0", 256, 66},
    {MXFP4, "MXFP4", 32, 17},
    {Q1_0, "Q1_0", 128, 18},
    {Q2_0, "Q2_0", 64, 18},
    {HFQ4_G256, "HFQ4-G256", 256, 136},
    {HFQ4_G128, "HFQ4-G128", 128, 72},
    {HFQ6, "HFQ6", 256, 200},
    {MQ4, "MQ4", 256, 136, true},
    {MQ4_V2, "MQ4-V2", 256, 136, true},
    {MQ6, "MQ6", 256, 200, true},
    {MQ3_V2, "MQ3-V2", 256, 104, true},
    {MQ5_V2, "MQ5-V2", 256, 168, true},
    {MQ6_V2, "MQ6-V2", 256, 200, true},
});

}  // namespace

std::span<const WeightTypeInfo> weight_types() { return kTypes; }

const WeightTypeInfo& info(WeightType type) {
  static constexpr auto kPlaces = [] {
    std::array<uint8_t, static_cast<size_t>(std::ranges::max(kTypes, {}, &WeightTypeInfo::type).type) + 1> places{};
    for (size_t i = 0; i < kTypes.size(); ++i) places[static_cast<size_t>(kTypes[i].type)] = i;
    return places;
  }();
  return kTypes[kPlaces[static_cast<size_t>(type)]];
}

bool take_same_inputs(const Matrix& a, const Matrix& b) {
  if (info(a.type).rotated != info(b.type).rotated) return false;
  return a.input_scales == b.input_scales || (a.input_scales && b.input_scales && *a.input_scales == *b.input_scales);
}

}  // namespace ridge
