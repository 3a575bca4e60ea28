#include "lab/findings.h"

#include <gtest/gtest.h>

#include <csignal>
#include <map>
#include <thread>

#include "base/text_file.h"
#include "base/text_format.h"
#include "support/scratch_folder.h"
#include "workshop/pinned_clocks.h"

namespace ridge::test {
namespace {

namespace fs = std::filesystem;

const fs::path kRootPort = "sys/devices/pci0000:00/0000:00:01.1";
const fs::path kSwitch = kRootPort / "0000:01:00.0";
const fs::path kCard = kSwitch / "0000:02:00.0/0000:03:00.0";

// As with RADV's buffers, which may lie in RAM, nothing counts as evicted.
std::string fdinfo(const char* address, uint64_t displaced_kibibytes) {
  return format_text(
      "pos:\t0\ndrm-driver:\tamdgpu\ndrm-client-id:\t26\ndrm-pdev:\t{}\ndrm-memory-vram:\t{} KiB\n"
      "amd-evicted-vram:\t0 KiB\namd-requested-vram:\t9000000 KiB\n",
      address, 9000000 - displaced_kibibytes);
}

// A healthy card with 16 GiB, in the files and formats of the kernel's amdgpu and PCI drivers.
class Sysfs : public testing::Test {
 protected:
  Sysfs() {
    for (const fs::path& device : {kRootPort, kCard}) {
      for (const char* name : {"current_link_speed", "max_link_speed"}) root_.write(device / name, "16.0 GT/s PCIe\n");
      for (const char* name : {"current_link_width", "max_link_width"}) root_.write(device / name, "16\n");
    }
    root_.write(kRootPort / "vendor", "0x1022\n");
    for (const fs::path& device : {kCard, kCard.parent_path(), kSwitch}) root_.write(device / "vendor", "0x1002\n");
    root_.write(kCard / "power/control", "auto\n");
    root_.write(kCard / "power/runtime_suspended_time", "0\n");
    root_.write(kCard / "power_dpm_force_performance_level", "auto\n");
    root_.write(kCard / "pp_dpm_sclk", "0: 500Mhz \n1: 2750Mhz *\n2: 2920Mhz \n");
    root_.write(kCard / "pp_dpm_mclk", "0: 96Mhz \n1: 772Mhz \n2: 1258Mhz *\n");
    root_.write(kCard / "mem_info_vram_total", "17163091968\n");
    root_.write(kCard / "mem_info_vis_vram_total", "17163091968\n");
    root_.write(kCard / "mem_info_gtt_total", "120259084288\n");
    root_.write(kCard / "ras/features", "feature mask: 0x0\n");
    root_.write("proc/meminfo", "MemTotal:       131072000 kB\nMemFree:         1000 kB\n");
    root_.write("proc/41/comm", "ridge\n");
    root_.write("proc/41/fdinfo/5", fdinfo("0000:03:00.0", 12));
    root_.write("proc/41/fdinfo/6", fdinfo("0000:04:00.0", 999999));
    root_.write("proc/42/comm", "game\n");
    root_.write("proc/42/fdinfo/5", fdinfo("0000:03:00.0", 999999));
    root_.write("sys/bus/pci/drivers/amdgpu/bind", "");
    fs::create_directory_symlink(root_.path / kCard, root_.path / "sys/bus/pci/drivers/amdgpu/0000:03:00.0");
  }

  std::string found(DeviceKind kind = DeviceKind::DiscreteGpu) {
    std::string text;
    for (const Finding& finding : examine_card({root_.path, "0000:03:00.0", kind, load_})) {
      EXPECT_FALSE(finding.cost.empty() || finding.remedy.empty());
      EXPECT_EQ((finding.what.text(plain_name) + finding.cost.text(plain_name) + finding.remedy.text(plain_name))
                    .find(root_.path),
                std::string::npos);
      text += finding.id + ": " + finding.what.text(plain_name);
    }
    return text;
  }

  std::string found_with(const fs::path& file, const std::string& content, DeviceKind kind = DeviceKind::DiscreteGpu) {
    root_.write(file, content);
    return found(kind);
  }

  std::string remedy() {
    return examine_card({root_.path, "0000:03:00.0", DeviceKind::DiscreteGpu}).at(0).remedy.text(plain_name);
  }

  ScratchFolder root_;
  std::function<void()> load_ = [] {};
};

TEST_F(Sysfs, AHealthyCardHasNoFindings) {
  EXPECT_EQ(found(), "");
  EXPECT_EQ(found(DeviceKind::IntegratedGpu), "");
}

TEST_F(Sysfs, MissingOrGarbledFilesAreNoFindings) {
  for (const char* content : {"", "Unknown\n", ":::*\n"}) {
    for (const fs::directory_entry& file : fs::recursive_directory_iterator(root_.path / "sys/devices")) {
      if (fs::is_regular_file(file) && file.path().filename() != "power_dpm_force_performance_level")
        root_.write(file, content);
    }
    root_.write(kCard / "mem_info_vram_total", "17163091968\n");
    EXPECT_EQ(found() + found(DeviceKind::IntegratedGpu), "");
  }
  fs::remove_all(root_.path / "sys");
  EXPECT_EQ(found() + found(DeviceKind::Cpu), "");
}

TEST_F(Sysfs, PowerLevel) {
  EXPECT_EQ(found_with(kCard / "power_dpm_force_performance_level", "high\n"), "");
  for (const std::string level : {"low", "manual", "profile_standard", "profile_min_mclk", "profile_peak"}) {
    EXPECT_EQ(found_with(kCard / "power_dpm_force_performance_level", level + "\n"),
              "power-level: the power level is forced to '" + level + "'");
  }
}

TEST_F(Sysfs, ShaderClock) {
  EXPECT_EQ(found_with(kCard / "pp_dpm_sclk", "0: 500Mhz \n1: 2200Mhz *\n2: 2920Mhz \n"),
            "shader-clock: under load the shader clock stays at 2200 of 2920 MHz");
}

TEST_F(Sysfs, MemoryClock) {
  EXPECT_EQ(found_with(kCard / "pp_dpm_mclk", "0: 96Mhz \n1: 772Mhz *\n2: 1258Mhz \n"),
            "memory-clock: under load the memory clock stays at 772 of 1258 MHz");
}

TEST_F(Sysfs, ClocksAndLinksThatRiseUnderLoadAreFine) {
  root_.write(kCard / "pp_dpm_sclk", "S: 19Mhz *\n0: 500Mhz \n1: 2920Mhz \n");
  root_.write(kRootPort / "current_link_speed", "2.5 GT/s PCIe\n");
  load_ = [&] {
    root_.write(kCard / "pp_dpm_sclk", "0: 500Mhz \n1: 2920Mhz *\n");
    root_.write(kRootPort / "current_link_speed", "16.0 GT/s PCIe\n");
  };
  EXPECT_EQ(found(), "");
}

TEST_F(Sysfs, ClocksThatFallAsSoonAsTheLoadEndsAreFine) {
  load_ = [&] {
    root_.write(kCard / "pp_dpm_sclk", "0: 500Mhz \n1: 2920Mhz *\n");
    std::this_thread::sleep_for(std::chrono::milliseconds(150));
    root_.write(kCard / "pp_dpm_sclk", "0: 500Mhz *\n1: 2920Mhz \n");
  };
  EXPECT_EQ(found(), "");
}

TEST_F(Sysfs, ResizableBar) {
  EXPECT_EQ(found_with(kCard / "mem_info_vis_vram_total", "268435456\n"),
            "resizable-bar: the CPU can reach only 256.0 MiB of 16.0 GiB of VRAM");
  EXPECT_EQ(found(DeviceKind::IntegratedGpu), "");
}

TEST_F(Sysfs, ANarrowLinkAboveTheCardsOwnSwitch) {
  EXPECT_EQ(found_with(kRootPort / "current_link_width", "8\n"), "");
  EXPECT_EQ(found_with(kRootPort / "current_link_width", "4\n"),
            "pcie-link: the PCIe link runs at 16 GT/s x4, and the card can do 16 GT/s x16");
}

TEST_F(Sysfs, TheRemedyOfASlowLinkNamesItsCause) {
  root_.write(kSwitch / "max_link_speed", "16.0 GT/s PCIe\n");
  root_.write(kSwitch / "max_link_width", "8\n");  // the card has no more
  EXPECT_EQ(found_with(kRootPort / "current_link_width", "4\n"), "");
  root_.write(kRootPort / "current_link_width", "2\n");
  EXPECT_NE(remedy().find("with 8 lanes"), std::string::npos);
  root_.write(kRootPort / "current_link_width", "8\n");
  root_.write(kRootPort / "current_link_speed", "5.0 GT/s PCIe\n");
  EXPECT_NE(remedy().find("PCIe generation"), std::string::npos);
}

TEST_F(Sysfs, ACardThatHasPoweredDown) {
  EXPECT_TRUE(found_with(kCard / "power/runtime_suspended_time", "81234\n").starts_with("runtime-suspend"));
  EXPECT_EQ(found_with(kCard / "power/control", "on\n"), "");
}

TEST_F(Sysfs, ADriverThatHoldsTheCardBack) {
  const auto id_for = [&](const char* generation, bool matrices, bool lesser, const char* address = "0000:03:00.0") {
    root_.write(kCard / "ip_discovery/die/0/GC/0/major", generation);
    const Findings findings =
        examine_driver({.pci_address = address, .lesser_driver = lesser, .has_matrix_units = matrices}, root_.path);
    return findings.empty() ? "" : findings[0].id;
  };
  EXPECT_EQ(id_for("12\n", true, false), "");
  EXPECT_EQ(id_for("12\n", false, false), "no-matrix-units");
  EXPECT_EQ(id_for("10\n", false, false), "");
  EXPECT_EQ(id_for("11\n", true, true), "amdvlk");
  EXPECT_EQ(id_for("12\n", false, false, "0000:04:00.0"), "");
}

TEST_F(Sysfs, Ecc) {
  EXPECT_EQ(found_with(kCard / "ras/features", "feature mask: 0x100\n"), "");
  EXPECT_EQ(found_with(kCard / "ras/features", "feature mask: 0x101\n"),
            "ecc: error correction is on for the card's memory");
}

TEST_F(Sysfs, GttSize) {
  root_.write(kCard / "mem_info_vram_total", "536870912\n");
  const std::string half = "gtt-size: the GPU may use only 63.0 GiB of the 125.5 GiB of RAM";
  EXPECT_EQ(found_with("sys/module/ttm/parameters/pages_limit", "16384000\n", DeviceKind::IntegratedGpu), half);
  fs::remove_all(root_.path / "sys/module");
  EXPECT_EQ(found_with(kCard / "mem_info_gtt_total", "67108864000\n", DeviceKind::IntegratedGpu), half);
  EXPECT_EQ(found(), "");
}

TEST_F(Sysfs, ALargeCarveOutMakesUpForASmallGtt) {
  root_.write("proc/meminfo", "MemTotal:       33554432 kB\n");
  root_.write(kCard / "mem_info_gtt_total", "17179869184\n");
  EXPECT_EQ(found_with(kCard / "mem_info_vram_total", "103079215104\n", DeviceKind::IntegratedGpu), "");
}

TEST_F(Sysfs, EvictedWeightsCountOnceForEachClient) {
  root_.write("proc/41/fdinfo/5", fdinfo("0000:03:00.0", 2097152));
  fs::create_directory_symlink("41", root_.path / "proc/self");
  EXPECT_EQ(found_with("proc/41/fdinfo/7", fdinfo("0000:03:00.0", 2097152)),
            "evicted: the driver has moved 2.0 GiB of a running Ridge out of VRAM");
}

TEST_F(Sysfs, ACardThatVulkanDoesNotOffer) {
  for (const DeviceKind kind : {DeviceKind::Cpu, DeviceKind::SoftwareGpu})
    EXPECT_TRUE(found(kind).starts_with("unused-gpu"));
}

TEST_F(Sysfs, AMachineWithoutAGpuIsToldSoOnce) {
  const DeviceInfo software{.kind = DeviceKind::SoftwareGpu};
  EXPECT_TRUE(examine_offer({}, root_.path).empty());  // its card is named by unused-gpu
  fs::remove_all(root_.path / "sys");
  EXPECT_EQ(examine_offer({}, root_.path).at(0).id, "no-gpu");
  EXPECT_NE(examine_offer({&software, 1}, root_.path).at(0).what.text(plain_name).find("software"), std::string::npos);
  EXPECT_TRUE(examine_offer(std::vector{software, DeviceInfo{.kind = DeviceKind::IntegratedGpu}}, root_.path).empty());
}

TEST_F(Sysfs, PinnedClocksAreRestoredEvenAfterADeath) {
  const fs::path memo = root_.path / "memo";
  const auto level = [&] { return read_text_file(root_.path / kCard / "power_dpm_force_performance_level"); };
  {
    const PinnedClocks pinned(root_.path, memo);
    EXPECT_EQ(level(), "high");
  }
  EXPECT_EQ(level(), "auto");
  EXPECT_EXIT((PinnedClocks(root_.path, memo), std::raise(SIGKILL)), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(level(), "high");
  restore_clocks(memo);
  EXPECT_EQ(level(), "auto");
}

TEST(Environment, HarmfulSettingsAreNamedWithoutTheirOtherContent) {
  const auto found = [](const std::map<std::string, std::string>& variables) {
    std::string text;
    const auto look_up = [&](const char* name) {
      return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
    };
    for (const Finding& finding : examine_environment(look_up)) text += finding.what.text(plain_name) + ". ";
    return text;
  };
  EXPECT_EQ(found({}), "");
  EXPECT_EQ(found({{"RADV_PROFILE_PSTATE", "standard"}, {"RADV_DEBUG", "info"}, {"VK_INSTANCE_LAYERS", "overlay"}}),
            "");
  for (const std::string word : {"peak", "min_sclk", "min_mclk"}) {
    EXPECT_EQ(found({{"RADV_PROFILE_PSTATE", word}}), "RADV_PROFILE_PSTATE holds '" + word + "'. ");
  }
  for (const std::string word : {"syncshaders", "hang", "nocache", "nocompute", "llvm"}) {
    EXPECT_EQ(found({{"RADV_DEBUG", "/home/someone," + word}}), "RADV_DEBUG holds '" + word + "'. ");
  }
  for (const std::string name : {"VK_INSTANCE_LAYERS", "VK_LOADER_LAYERS_ENABLE"}) {
    EXPECT_EQ(found({{name, "VK_LAYER_KHRONOS_validation"}}), name + " holds 'validation'. ");
  }
}

}  // namespace
}  // namespace ridge::test
