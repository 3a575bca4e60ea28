// What every operating system must do with files.

#include <gtest/gtest.h>

#include <algorithm>
#include <thread>

#include "base/append_file.h"
#include "base/lock_file.h"
#include "base/mapped_file.h"
#include "base/new_file.h"
#include "base/private_folder.h"
#include "base/text_file.h"
#include "base/write_time.h"
#include "base/zero_pages.h"
#include "support/privacy.h"
#include "support/scratch_folder.h"

namespace ridge::test {
namespace {

namespace fs = std::filesystem;

class Files : public testing::Test {
 protected:
  ptrdiff_t entries() const { return std::distance(fs::directory_iterator(scratch_.path), {}); }
  static std::string content(const fs::path& path) { return read_start_of_file(path.string(), 100); }

  const ScratchFolder scratch_;
  const fs::path path_ = scratch_.path / "file";
};

TEST_F(Files, BytesAreAppendedAsTheyAre) {
  AppendFile first(path_);
  AppendFile second(path_);
  first.append("a\n");
  second.append("\x1a\r\n");
  first.append("b");
  EXPECT_EQ(content(path_), "a\n\x1a\r\nb");
  EXPECT_EQ(MappedFile(path_).text(), content(path_));
  first.clear();
  second.append("c");
  EXPECT_EQ(first.size(), 1);
}

TEST_F(Files, PublishingReplacesAnOlderFile) {
  scratch_.write("file", "old");
  AppendFile file(scratch_.path / "partial");
  file.append("new");
  file.publish(path_);
  EXPECT_EQ(content(path_), "new");
  EXPECT_EQ(entries(), 1);
}

TEST_F(Files, ANewFileAppearsWholeOrNotAtAll) {
  NewFile(path_, NewFile::Existing::Keep).append("given up");
  EXPECT_EQ(entries(), 0);
  for (const std::string_view text : {"first", "second"}) {
    NewFile file(path_, NewFile::Existing::Replace);
    file.require_room(1);
    EXPECT_THROW(file.require_room(uint64_t{1} << 60), InputError);
    file.append(text);
    file.publish();
  }
  EXPECT_EQ(content(path_), "second");
  EXPECT_EQ(entries(), 1);
}

TEST_F(Files, ANameThatWasTakenMeanwhileIsKept) {
  {
    NewFile file(path_, NewFile::Existing::Keep);
    scratch_.write("file", "another's");
    EXPECT_THROW(file.publish(), InputError);
  }
  EXPECT_EQ(content(path_), "another's");
  EXPECT_EQ(entries(), 1);
}

TEST_F(Files, WritesWithinASecondHaveDifferentTimes) {
  fs::file_time_type last = write_time(path_);
  EXPECT_EQ(last, fs::file_time_type::min());
  for (int i = 0; i < 3; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));  // files' clocks tick coarsely
    scratch_.write("file", "text");
    EXPECT_GT(write_time(path_), last);
    last = write_time(path_);
  }
  EXPECT_LT(std::chrono::abs(last - fs::last_write_time(path_)), std::chrono::seconds(1));
}

TEST_F(Files, ALockExcludesOthersUntilItIsGone) {
  auto first = std::make_unique<LockFile>(path_, [] { ADD_FAILURE(); });
  int waits = 0;
  const LockFile second(path_, [&] {
    if (++waits == 2) first.reset();
  });
  EXPECT_EQ(waits, 2);
}

TEST_F(Files, NamesMayBeLongAndInAnyScript) {
  fs::path name;
  while (name.native().size() < 300) name /= "Мои модели 模型 😀";
  scratch_.write(name / "a b", "text");
  EXPECT_EQ(content(scratch_.path / name / "a b"), "text");
  EXPECT_EQ(MappedFile(scratch_.path / name / "a b").text(), "text");
  EXPECT_EQ(fs::directory_iterator(scratch_.path)->path().filename().string(), "Мои модели 模型 😀");
}

TEST_F(Files, WhatCannotBeMappedIsNamed) {
  const auto complaint = [](const fs::path& path) -> std::string {
    try {
      return std::string(MappedFile(path).text());
    } catch (const InputError& error) {
      return error.what();
    }
  };
  EXPECT_TRUE(complaint(path_).ends_with("does not exist; check the path"));
  EXPECT_TRUE(complaint(path_ / "below").ends_with("does not exist; check the path"));
  EXPECT_NE(complaint(scratch_.path).find("is not a regular file"), std::string::npos);
}

TEST_F(Files, ReleasedPagesAreReadAgain) {
  scratch_.write("file", std::string(1 << 16, 'a'));
  const MappedFile file(path_);
  EXPECT_EQ(file.text().back(), 'a');
  release_file_pages();
  EXPECT_EQ(file.text(), std::string(1 << 16, 'a'));
}

TEST_F(Files, OnlyTheOwnerMayReadWhatIsPrivate) {
  const fs::path folder = scratch_.path / "parent" / "state";
  ASSERT_FALSE(make_private_folder(folder));
  ASSERT_FALSE(make_private_folder(folder));
  EXPECT_TRUE(is_private(folder));
  EXPECT_FALSE(anyone_may_write_to(folder));
  AppendFile(path_, AppendFile::Readers::Owner).append("secret");
  EXPECT_TRUE(is_private(path_));
  EXPECT_TRUE(make_private_folder(path_));
}

TEST(ZeroPages, MayBeMoreThanTheMemory) {
  constexpr size_t kBytes = (size_t{200} << 30) + 5;
  const std::shared_ptr<const std::byte> zeros = zero_pages(kBytes);
  for (const size_t place : {size_t{0}, kBytes / 3, kBytes - 1}) EXPECT_EQ(zeros.get()[place], std::byte{0});
}

}  // namespace
}  // namespace ridge::test
