// What Linux lets other programs do to a mapped file, and Windows does not.

#include <sys/mman.h>

#include <cstdio>

#include "base/mapped_file_fixture.h"

namespace ridge::test {
namespace {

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
}  // namespace ridge::test
