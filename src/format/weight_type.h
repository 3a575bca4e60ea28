#pragma once

// The weight types. GPU kernels include this too.

#include <cstdint>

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

constexpr bool is_float(WeightType type) {
  return type == WeightType::F32 || type == WeightType::F16 || type == WeightType::BF16;
}

}  // namespace ridge
