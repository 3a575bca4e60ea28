#include <gtest/gtest.h>

#include "base/mapped_file.h"
#include "fuzz/targets.h"

namespace ridge::fuzz {
namespace {

// A seed that is named valid-* must be accepted, or the fuzzer would start from nothing but refusals.
TEST(Fuzzers, SeedsAndPastFindingsPass) {
  for (const Target& target : kTargets) {
    int valid = 0;
    for (const auto& seed : std::filesystem::directory_iterator(std::filesystem::path(SEEDS) / target.name)) {
      SCOPED_TRACE(seed.path());
      const MappedFile file(seed.path());
      if (seed.path().filename().string().starts_with("valid-")) {
        EXPECT_NO_THROW(target.read(file.text()));
        ++valid;
      } else {
        EXPECT_NO_THROW(target.read_or_refuse(file.text()));
      }
    }
    EXPECT_GT(valid, 0) << target.name;
  }
}

}  // namespace
}  // namespace ridge::fuzz
