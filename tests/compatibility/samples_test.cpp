// Each sample was written by the Ridge that first had its format's version, and is never written again.

#include <gtest/gtest.h>

#include "engine/cache/state_folder.h"
#include "support/scratch_folder.h"

namespace ridge {
namespace {

struct Sample : test::ScratchFolder {
  explicit Sample(const char* name) { std::filesystem::copy(std::filesystem::path(SAMPLES) / name, path); }
};

TEST(Samples, SavedStateOfVersion1) {
  const Sample sample("state-1");
  StateFolder folder(sample.path, Digest().then("model"),
                     [](const Message& line) { ADD_FAILURE() << line.text(plain_name); });
  const StateKey page{.tokens = std::vector<uint32_t>(kPageTokens, 7)};
  const StateKey snapshot{page.after(), StatePart::Slot, {1, 2, 3}, 1};
  const std::vector<StateKey> found = folder.take_inventory();
  EXPECT_TRUE(std::set(found.begin(), found.end()) == (std::set{page, snapshot}));
  for (const auto& [key, value] : {std::pair{page, std::byte{1}}, {snapshot, std::byte{2}}}) {
    const StateBytes bytes = folder.read(key, 16);
    ASSERT_TRUE(bytes);
    EXPECT_EQ(*bytes, std::vector(16, value));
  }
}

}  // namespace
}  // namespace ridge
