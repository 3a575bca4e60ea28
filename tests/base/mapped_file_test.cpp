// What other programs may do to a file while it is mapped.

#include "base/mapped_file.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <chrono>
#include <cstdio>
#include <fstream>
#include <thread>

#include "base/error.h"
#include "support/scratch_folder.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

constexpr size_t kSize = 1 << 20;

class MappedFileTest : public testing::Test {
 protected:
  MappedFileTest() {
    scratch_.write("model", std::string(kSize, 'a'));
    fs::last_write_time(path_, published_);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));  // files' clocks tick coarsely
  }

  void overwrite(std::streamoff place, const std::string& bytes) const {
    std::fstream(path_, std::ios::in | std::ios::out).seekp(place) << bytes;
  }

  static std::string complaint() {
    try {
      require_unchanged_files();
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  }

  const test::ScratchFolder scratch_;
  const fs::path path_ = scratch_.path / "model";
  const fs::file_time_type published_ = fs::file_time_type::clock::now() - std::chrono::hours(1);
};

TEST_F(MappedFileTest, OneChangedByteIsNoticedWhileTheFileIsMapped) {
  {
    const MappedFile file(path_);
    EXPECT_EQ(complaint(), "");
    overwrite(kSize - 1, "b");
    EXPECT_NE(complaint().find("model was changed while in use; "), std::string::npos);
  }
  EXPECT_EQ(complaint(), "");
}

TEST_F(MappedFileTest, ACopyThatKeepsTheTimeIsNoticed) {
  const MappedFile file(path_);
  overwrite(0, std::string(kSize, 'b'));
  fs::last_write_time(path_, published_);
  EXPECT_NE(complaint(), "");
}

TEST_F(MappedFileTest, ReadingWhatWasCutOffIsSurvivedAndNeverForgotten) {
  const MappedFile file(path_);
  fs::resize_file(path_, 10);
  EXPECT_EQ(file.text().back(), '\0');
  EXPECT_NE(complaint(), "");
  overwrite(0, std::string(kSize, 'a'));
  fs::last_write_time(path_, published_);
  EXPECT_NE(complaint(), "");
}

TEST_F(MappedFileTest, NamesAndPermissionsMayChange) {
  const MappedFile file(path_);
  fs::permissions(path_, fs::perms::owner_read);
  fs::create_hard_link(path_, scratch_.path / "link");
  EXPECT_EQ(complaint(), "");
  scratch_.write("new", "b");
  fs::rename(scratch_.path / "new", path_);
  fs::remove(scratch_.path / "link");
  EXPECT_EQ(complaint(), "");
  EXPECT_EQ(file.text(), std::string(kSize, 'a'));
}

TEST_F(MappedFileTest, AFaultElsewhereStillEndsTheProcess) {
  const MappedFile file(path_);
  const auto read_beyond_an_empty_file = [] {
    return *static_cast<volatile char*>(::mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, ::fileno(std::tmpfile()), 0));
  };
  EXPECT_DEATH(read_beyond_an_empty_file(), "");
}

}  // namespace
}  // namespace ridge
