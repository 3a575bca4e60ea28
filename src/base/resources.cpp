#include "base/resources.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <set>
#include <sstream>
#include <string_view>
#include <thread>
#include <vector>

#include "base/arithmetic.h"

namespace ridge {
namespace {

using std::filesystem::path;

// The rest of the file's first line that starts with `key`, or nothing.
std::string line_after(const path& file, std::string_view key = "") {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(key)) return line.substr(key.size());
  }
  return {};
}

std::optional<uint64_t> number_after(const path& file, std::string_view key = "") {
  uint64_t number = 0;
  if (std::istringstream(line_after(file, key)) >> number) return number;
  return std::nullopt;
}

// The folders of this process's control group and of its ancestors, whose limits all apply.
std::vector<path> control_groups(const path& root) {
  std::vector<path> folders{root / "sys/fs/cgroup"};
  for (const path& name : path(line_after(root / "proc/self/cgroup", "0::/"))) folders.push_back(folders.back() / name);
  return folders;
}

uint64_t allowed_physical_cores(const path& root) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return std::max(1U, std::thread::hardware_concurrency());
  std::set<uint64_t> cores;
  for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const path topology = root / "sys/devices/system/cpu" / ("cpu" + std::to_string(cpu)) / "topology";
    cores.insert(number_after(topology / "thread_siblings_list").value_or(cpu));
  }
  return cores.size();
}

}  // namespace

unsigned usable_cores(const path& root) {
  uint64_t cores = allowed_physical_cores(root);
  for (const path& group : control_groups(root)) {
    uint64_t quota = 0;
    uint64_t period = 0;
    if (std::istringstream(line_after(group / "cpu.max")) >> quota >> period && period != 0) {
      cores = std::min(cores, ceil_div(quota, period));
    }
  }
  return std::max<uint64_t>(cores, 1);
}

uint64_t available_memory(const path& root) {
  const std::optional<uint64_t> kibibytes = number_after(root / "proc/meminfo", "MemAvailable:");
  uint64_t bytes = kibibytes ? *kibibytes * 1024 : UINT64_MAX;
  for (const path& group : control_groups(root)) {
    if (const std::optional<uint64_t> limit = number_after(group / "memory.max")) {
      // Cached files also count against the limit, but they give way.
      const uint64_t taken = number_after(group / "memory.stat", "anon ").value_or(0);
      bytes = std::min(bytes, *limit - std::min(*limit, taken));
    }
  }
  return bytes;
}

uint64_t unused_carve_out(const std::string& pci_address, const path& root) {
  const path device = root / "sys/bus/pci/devices" / pci_address;
  const uint64_t total = number_after(device / "mem_info_vram_total").value_or(0);
  return total - std::min(total, number_after(device / "mem_info_vram_used").value_or(0));
}

uint64_t evicted_gpu_memory(const path& root) {
  uint64_t most = 0;  // several descriptors may stand for one client
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(root / "proc/self/fdinfo", error)) {
    most = std::max(most, number_after(entry.path(), "amd-evicted-vram:").value_or(0) * 1024);
  }
  return most;
}

std::string processor_name(const path& root) {
  const std::string name = line_after(root / "proc/cpuinfo", "model name\t: ");
  return name.empty() ? "CPU" : name.substr(0, name.find_last_not_of(' ') + 1);
}

}  // namespace ridge
