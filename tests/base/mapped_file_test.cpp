// What other programs may do to a file while it is mapped.

#include "base/mapped_file_fixture.h"

namespace ridge::test {
namespace {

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

}  // namespace
}  // namespace ridge::test
