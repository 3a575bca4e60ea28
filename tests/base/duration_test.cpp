#include "base/duration.h"

#include <gtest/gtest.h>

#include <string>

namespace ridge {
namespace {

TEST(Duration, TakesSecondsAndGosUnits) {
  const std::pair<const char*, double> cases[] = {{"300", 300},
                                                  {"-1", -1},
                                                  {"0", 0},
                                                  {"0s", 0},
                                                  {"+5m", 300},
                                                  {"1.5h", 5400},
                                                  {"1h0m30s", 3630},
                                                  {"-1m30s", -90},
                                                  {"250ms", 0.25},
                                                  {".5s", 0.5},
                                                  {"2\u00b5s3ns", 2.003e-6}};
  for (const auto& [text, seconds] : cases) EXPECT_DOUBLE_EQ(parse_duration(text).value_or(7), seconds) << text;
}

TEST(Duration, RefusesAllElse) {
  for (const char* text : {"", "-", "m", "5 m", "1m30", "1d", "1e3", "1..5", "--1", "inf", "nan", "5M"})
    EXPECT_FALSE(parse_duration(text)) << text;
  EXPECT_FALSE(parse_duration(std::string(400, '9')));
}

}  // namespace
}  // namespace ridge
