// Each sample was written by the Ridge that first had its format's version, and is never written again.

#include <gtest/gtest.h>

#include "engine/cache/state_folder.h"
#include "support/scratch_folder.h"
#include "tune/store.h"

namespace ridge {
namespace {

struct Sample : test::ScratchFolder {
  explicit Sample(const char* name) { std::filesystem::copy(std::filesystem::path(SAMPLES) / name, path); }
};

TEST(Samples, TuningRecordOfVersion1) {
  const Sample sample("tuning-1");
  const Record record = Store(sample.path, {.hardware = "card", .driver = "driver 2", .kernels = "build"}).read();
  EXPECT_EQ(record.previous_driver, "driver 1");
  EXPECT_EQ(record.queue, QueueMode::Graphics);
  EXPECT_EQ(record.fatal, std::set<std::string>{"project=q8"});
  EXPECT_TRUE(record.compiler_has_crashed);

  const ShapeResult& shape = record.shapes.at("4096 -> 4096 Q4_K");
  EXPECT_EQ(shape.op, "project");
  ASSERT_EQ(shape.variants.size(), 2U);
  EXPECT_EQ(shape.variants[0].kernels, "matvec");
  EXPECT_EQ(shape.variants[0].slowdown, 1.5);
  EXPECT_EQ(shape.variants[0].seconds, (std::map<uint32_t, double>{{1, 0.25}, {8, 0.5}}));
  EXPECT_EQ(shape.variants[1].fault, "wrong result");
  ASSERT_EQ(shape.choices.size(), 1U);
  EXPECT_EQ(shape.choices[0].most_rows, 8U);
  EXPECT_EQ(shape.choices[0].variant, "vec");
}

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
