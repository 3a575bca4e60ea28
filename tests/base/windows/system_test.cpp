// What differs on Windows.

#include <bit>

#include "base/environment.h"
#include "base/local_time.h"
#include "base/mapped_file_fixture.h"
#include "base/private_folder.h"
#include "base/process.h"
#include "base/windows/win32.h"
// It needs the header above.
#include <sddl.h>

namespace ridge::test {
namespace {

TEST_F(MappedFileTest, AnUnreadablePageIsSurvivedAndNeverForgotten) {
  const MappedFile file(path_);
  const ULONG_PTR details[] = {EXCEPTION_READ_FAULT, std::bit_cast<ULONG_PTR>(&file.text().back()), 0};
  RaiseException(EXCEPTION_IN_PAGE_ERROR, 0, std::size(details), details);
  EXPECT_EQ(file.text(), std::string(kSize, '\0'));
  EXPECT_NE(complaint().find("can no longer be read"), std::string::npos);
}

TEST(Windows, AFolderThatEveryoneMayWriteToIsNoticed) {
  const ScratchFolder scratch;
  EXPECT_FALSE(anyone_may_write_to(scratch.path));
  PSECURITY_DESCRIPTOR open = nullptr;
  ASSERT_TRUE(ConvertStringSecurityDescriptorToSecurityDescriptorW(L"D:(A;;FA;;;WD)", SDDL_REVISION_1, &open, nullptr));
  ASSERT_TRUE(SetFileSecurityW(scratch.path.c_str(), DACL_SECURITY_INFORMATION, open));
  EXPECT_TRUE(anyone_may_write_to(scratch.path));
  LocalFree(open);
}

TEST(Windows, VariablesAreUtf8) {
  set_environment_variable("RIDGE_TEST", "Привет 😀");
  EXPECT_EQ(environment_variable("RIDGE_TEST"), "Привет 😀");
  EXPECT_EQ(environment_variable("RIDGE_ABSENT"), std::nullopt);
}

TEST(Windows, TimesTakeThePatternsOfLinux) {
  EXPECT_EQ(format_time(std::chrono::local_days(std::chrono::year(2026) / 3 / 7), "%-d 日 %Q %% %"), "7 日 %Q % %");
}

TEST(Windows, AProcessGetsItsArgumentsAsTheyAre) {
  const std::string word = R"(мой "x\" y\)";
  const ProcessResult result = run_process({own_program().string(), "--gtest_filter=" + word});
  EXPECT_TRUE(result.succeeded());
  EXPECT_NE(result.output.find("filter = " + word + "\n"), std::string::npos) << result.output;
  EXPECT_EQ(run_process({"no-such-program"}).status, 127);
  EXPECT_TRUE(run_process({own_program().string(), "--gtest_filter=Half.*", "--gtest_repeat=-1"}, {.most_seconds = 0.1})
                  .timed_out);
}

}  // namespace
}  // namespace ridge::test
