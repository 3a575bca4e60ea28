// Saving state when writes fail. A link in the place of a file's partial name makes its first write fail.

#include <gtest/gtest.h>

#include "engine/cache/state_tiers.h"
#include "engine/engine.h"
#include "support/backends.h"
#include "support/scratch_folder.h"
#include "support/small_model.h"

namespace ridge::test {
namespace {

namespace fs = std::filesystem;
using Numbers = std::set<uint32_t>;

class FullDiskTest : public testing::Test {
 protected:
  static StateKey page(uint32_t number) { return {.tokens = std::vector<uint32_t>(kPageTokens, number)}; }

  static fs::path name_of(uint32_t number) {
    const ScratchFolder rehearsal;
    StateFolder(rehearsal.path, {}, {}).write(page(number), std::make_shared<std::vector<std::byte>>(1));
    fs::remove(rehearsal.path / "lock");
    return fs::directory_iterator(rehearsal.path)->path().filename();
  }

  void obstruct(uint32_t number, const char* target) const {
    fs::create_symlink(target, scratch_.path / name_of(number).replace_extension(".ridge-partial"));
  }

  // The pages that are on disk once this one has been offered, which must be those that are counted.
  Numbers save(uint32_t number) {
    tiers_.add(page(number), engine_.store().pages.take());
    while (tiers_.tidy() != StateTiers::Chores::Done) continue;
    Numbers saved;
    uint64_t bytes = 0;
    for (uint32_t other = 0; other <= number; ++other) {
      const fs::path path = scratch_.path / name_of(other);
      EXPECT_EQ(tiers_.pieces().at(page(other)).on_disk, fs::exists(path)) << other;
      if (!fs::exists(path)) continue;
      saved.insert(other);
      bytes += fs::file_size(path);
    }
    EXPECT_EQ(tiers_.bytes().disk, bytes);
    EXPECT_EQ(tiers_.bytes().unsaved, 0);
    return saved;
  }

  const ScratchFolder scratch_;
  std::vector<std::string> log_;
  const Plan plan_ = SmallModel::plan(SmallModel::Kind::Attention);
  const std::unique_ptr<Backend> backend_ = make_cpu_backend(1);
  Engine engine_{*backend_, plan_, {{.rows = 8, .context = 512, .pages = 8, .slots = 1}}};
  StateFolder folder_{scratch_.path, {}, [this](const Message& line) { log_.push_back(line.text(plain_name)); }};
  StateTiers tiers_{engine_.store(), {.disk_bytes = 1 << 30, .folder = &folder_}};
};

TEST_F(FullDiskTest, TheOldestStateMakesRoomForAsLongAsTheDiskIsFull) {
  obstruct(2, "/dev/full");
  obstruct(3, "/dev/full");
  save(0);
  EXPECT_EQ(save(1), (Numbers{0, 1}));
  EXPECT_EQ(save(2), (Numbers{1, 2}));
  EXPECT_EQ(save(3), (Numbers{2, 3}));
  EXPECT_EQ(save(4), (Numbers{2, 3, 4}));
  ASSERT_EQ(log_.size(), 1);
  EXPECT_NE(log_[0].find("is full"), std::string::npos);
}

TEST_F(FullDiskTest, WithNothingOlderTheWriteIsGivenUp) {
  obstruct(0, "/dev/full");
  EXPECT_EQ(save(0), Numbers{});
}

TEST_F(FullDiskTest, AnotherFailureDisplacesNothingAndIsTriedAgainOnTheNextUse) {
  obstruct(1, "missing/folder");
  save(0);
  EXPECT_EQ(save(1), Numbers{0});
  tiers_.touch(tiers_.pieces().find(page(1)));
  EXPECT_EQ(save(2), (Numbers{0, 1, 2}));
  ASSERT_EQ(log_.size(), 1);
  EXPECT_TRUE(log_[0].starts_with("state is not being saved"));
}

}  // namespace
}  // namespace ridge::test
