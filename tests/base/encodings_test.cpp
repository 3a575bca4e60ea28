// Halves, base64 and hashes, against their definitions and published examples.

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "base/base64.h"
#include "base/half.h"
#include "base/secure_hash.h"

namespace ridge {
namespace {

constexpr uint16_t kInfinity = 0x7C00;
constexpr uint16_t kSign = 0x8000;

float value_of(uint16_t bits) {
  const int exponent = bits >> 10;
  return std::ldexp(static_cast<float>((bits & 0x3FF) + (exponent > 0 ? 0x400 : 0)), std::max(exponent, 1) - 25);
}

TEST(Half, EveryValueConvertsExactlyAndOthersRoundToTheNearestOrEven) {
  for (uint16_t bits = 0; bits < kInfinity; ++bits) {
    ASSERT_EQ(half_to_float(bits), value_of(bits));
    ASSERT_EQ(half_to_float(bits | kSign), -value_of(bits));
    ASSERT_EQ(float_to_half(-value_of(bits)), bits | kSign);
    const float middle = (value_of(bits) + value_of(bits + 1)) / 2;
    ASSERT_EQ(float_to_half(std::nextafter(middle, 0.0F)), bits);
    ASSERT_EQ(float_to_half(middle), bits + bits % 2);
    ASSERT_EQ(float_to_half(std::nextafter(middle, 1e9F)), bits + 1);
  }
}

TEST(Half, ExtremesStayWhatTheyAre) {
  using Limits = std::numeric_limits<float>;
  for (const float large : {1e9F, Limits::infinity()}) EXPECT_EQ(float_to_half(large), kInfinity);
  EXPECT_EQ(float_to_half(Limits::denorm_min()), 0);
  for (const float special : {-Limits::infinity(), Limits::quiet_NaN()}) {
    EXPECT_EQ(std::bit_cast<uint32_t>(half_to_float(float_to_half(special))), std::bit_cast<uint32_t>(special));
  }
}

TEST(Base64, EncodesEveryLengthOfPadding) {
  EXPECT_EQ(to_base64(""), "");
  EXPECT_EQ(to_base64("foob"), "Zm9vYg==");
  EXPECT_EQ(to_base64("fooba"), "Zm9vYmE=");
  EXPECT_EQ(to_base64("foo\xfb\xff\xfe"), "Zm9v+//+");
}

TEST(SecureHash, HashesInPieces) {
  const auto hash_of_abc = [](SecureHash::Kind kind) {
    SecureHash hash(kind);
    for (const char* piece : {"a", "", "bc"}) hash.add(piece);
    return to_base64(std::move(hash).finish());
  };
  EXPECT_EQ(hash_of_abc(SecureHash::Kind::Sha1), "qZk+NkcGgWq6PiVxeFDCbJzQ2J0=");
  EXPECT_EQ(hash_of_abc(SecureHash::Kind::Sha256), "ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0=");
}

}  // namespace
}  // namespace ridge
