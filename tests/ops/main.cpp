// GoogleTest's main, with one more flag: --share=N.

#include <gtest/gtest.h>

#include <string_view>

#include "ops/harness.h"

int main(int count, char** arguments) {
  constexpr std::string_view kShare = "--share=";
  testing::InitGoogleTest(&count, arguments);
  for (const std::string argument : std::span(arguments, count)) {
    if (argument.starts_with(kShare)) ridge::test::requested_share = std::stoul(argument.substr(kShare.size()));
  }
  return RUN_ALL_TESTS();
}
