#include "base/background_log.h"

#include <gtest/gtest.h>

#include <future>
#include <string>
#include <vector>

namespace ridge {
namespace {

TEST(BackgroundLog, WhileItIsNotReadItKeepsTheFirstLinesAndCountsTheRest) {
  constexpr size_t kLines = 2000;
  const auto line = [](size_t number) { return std::to_string(number) + std::string(1000, '.'); };
  std::promise<void> reading, told;
  std::vector<std::string> written;
  BackgroundLog log([&, is_read = reading.get_future().share()](std::string_view text) {
    is_read.wait();
    written.emplace_back(text);
    if (!text.ends_with('.')) told.set_value();
  });
  for (size_t i = 0; i < kLines; ++i) log.add(line(i));
  reading.set_value();
  told.get_future().wait();

  const size_t kept = written.size() - 1;
  EXPECT_GT(kept, 1000);
  EXPECT_LT(kept, 1100);
  for (size_t i = 0; i < kept; ++i) ASSERT_EQ(written[i], line(i));
  EXPECT_EQ(written.back(), std::to_string(kLines - kept) + " lines were dropped because the log was not being read");
}

}  // namespace
}  // namespace ridge
