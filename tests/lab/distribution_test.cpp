#include "lab/distribution.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <limits>

namespace ridge {
namespace {

constexpr std::array kEven{3.0F, 3.0F};

TEST(Distribution, ACertainTokenIsOneBitFromAnEvenChoice) {
  const std::array certain{7.0F, -std::numeric_limits<float>::infinity()};
  EXPECT_NEAR(Distribution(certain).divergence_to(Distribution(kEven)), std::log(2.0), 1e-12);
}

TEST(Distribution, LogitsThatAreNotNumbersNeverLookLikeAgreement) {
  const std::array broken{3.0F, std::numeric_limits<float>::quiet_NaN()};
  EXPECT_TRUE(std::isnan(Distribution(broken).divergence_to(Distribution(kEven))));
  EXPECT_TRUE(std::isnan(Distribution(kEven).divergence_to(Distribution(broken))));
}

}  // namespace
}  // namespace ridge
