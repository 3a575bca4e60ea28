// The doctor's findings on a mocked Windows.

#include "lab/windows_findings.h"

#include <gtest/gtest.h>

namespace ridge::test {
namespace {

constexpr uint64_t kGiB = uint64_t{1} << 30;

// A healthy card with 16 GiB.
class WindowsFindings : public testing::Test {
 protected:
  std::string found() const {
    std::string text;
    for (const Findings& findings : {examine_windows(query_.machine), examine_windows_gpu(query_)}) {
      for (const Finding& finding : findings) text += finding.id + ": " + finding.what.text(plain_name);
    }
    return text;
  }

  WindowsGpuQuery query_{
      .machine = {.uncommitted_bytes = 40 * kGiB},
      .gpu = {.local = {15 * kGiB}, .non_local = {15 * kGiB}, .dedicated_bytes = 16 * kGiB, .has_monitor = true},
      .ram_bytes = 32 * kGiB};
};

TEST_F(WindowsFindings, AHealthyCardHasNone) { EXPECT_EQ(found(), ""); }

TEST_F(WindowsFindings, ASmallBudget) {
  query_.gpu.local.budget = 9 * kGiB;
  EXPECT_EQ(found(), "memory-budget: Windows allows Ridge only 9.0 GiB of the 16.0 GiB of VRAM");
}

TEST_F(WindowsFindings, ASmallPageFile) {
  query_.machine.uncommitted_bytes = 10 * kGiB;
  EXPECT_TRUE(found().starts_with("page-file")) << found();
}

TEST_F(WindowsFindings, ASmallBar) {
  query_.small_bar = true;
  EXPECT_TRUE(found().starts_with("resizable-bar")) << found();
}

TEST_F(WindowsFindings, NoMonitor) {
  query_.gpu.has_monitor = false;
  EXPECT_TRUE(found().starts_with("runtime-suspend")) << found();
}

TEST_F(WindowsFindings, ABattery) {
  query_.machine.on_battery = true;
  EXPECT_TRUE(found().starts_with("battery")) << found();
}

TEST_F(WindowsFindings, OnlyAnEarlierReset) {
  query_.machine.reset_seconds = 60;
  EXPECT_EQ(found(), "");
  query_.machine.reset_seconds = 1;
  EXPECT_EQ(found(), "reset-delay: Windows resets a busy GPU after only 1 s");
}

TEST_F(WindowsFindings, AnIntegratedGpuWithLittleDedicatedMemory) {
  query_.kind = DeviceKind::IntegratedGpu;
  query_.gpu = {.local = {62 * kGiB}, .dedicated_bytes = kGiB};
  query_.ram_bytes = 127 * kGiB;
  EXPECT_EQ(found(), "dedicated-memory: the GPU may use only 62.0 GiB of the 128.0 GiB of RAM");
  query_.gpu = {.local = {106 * kGiB}, .dedicated_bytes = 96 * kGiB};
  query_.ram_bytes = 32 * kGiB;
  EXPECT_EQ(found(), "");
}

}  // namespace
}  // namespace ridge::test
