#include "base/resources.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "base/text_format.h"

namespace ridge {
namespace {

// Stands in for /proc and /sys.
class Resources : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text;
  }

  const std::filesystem::path root_ = testing::TempDir() + "ridge-resources-" + std::to_string(std::random_device()());
};

TEST_F(Resources, MemoryIsCappedByTheTightestControlGroup) {
  write("proc/meminfo", "MemTotal:  9000 kB\nMemAvailable:   8000 kB\n");
  write("proc/self/cgroup", "0::/outer/inner\n");
  write("sys/fs/cgroup/outer/inner/memory.max", "max\n");
  EXPECT_EQ(available_memory(root_), 8000 * 1024);
  write("sys/fs/cgroup/outer/memory.max", "5000\n");
  write("sys/fs/cgroup/outer/memory.stat", "anon 1000\nfile 3000\n");
  EXPECT_EQ(available_memory(root_), 4000);
  write("sys/fs/cgroup/outer/memory.stat", "anon 6000\n");
  EXPECT_EQ(available_memory(root_), 0);
}

TEST_F(Resources, CoresAreCappedByAQuota) {
  const unsigned all = usable_cores(root_);
  write("sys/fs/cgroup/cpu.max", "max 100000\n");
  EXPECT_EQ(usable_cores(root_), all);
  write("sys/fs/cgroup/cpu.max", "50000 100000\n");
  EXPECT_EQ(usable_cores(root_), 1);
}

TEST_F(Resources, SiblingThreadsCountOnce) {
  for (unsigned cpu = 0; cpu < 1024; ++cpu) {
    write(format_text("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu), "0-1023\n");
  }
  EXPECT_EQ(usable_cores(root_), 1);
}

TEST_F(Resources, NamesTheProcessor) {
  EXPECT_EQ(processor_name(root_), "CPU");
  write("proc/cpuinfo", "model\t\t: 1\nmodel name\t: Some 8-Core Processor   \n");
  EXPECT_EQ(processor_name(root_), "Some 8-Core Processor");
}

}  // namespace
}  // namespace ridge
