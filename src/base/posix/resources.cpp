#include "base/resources.h"

#include <malloc.h>
#include <sched.h>

#include <algorithm>
#include <optional>
#include <set>
#include <sstream>
#include <thread>
#include <vector>

#include "base/arithmetic.h"
#include "base/system_files.h"

namespace ridge {
namespace {

using std::filesystem::path;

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

std::optional<uint64_t> memory_figure(const path& root, const char* key) {
  const std::optional<uint64_t> kibibytes = number_after(root / "proc/meminfo", key);
  return kibibytes ? std::optional(*kibibytes * 1024) : std::nullopt;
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
  uint64_t bytes = memory_figure(root, "MemAvailable:").value_or(UINT64_MAX);
  for (const path& group : control_groups(root)) {
    if (const std::optional<uint64_t> limit = number_after(group / "memory.max")) {
      // The page cache also counts against the limit, but the kernel can reclaim it.
      const uint64_t taken = number_after(group / "memory.stat", "anon ").value_or(0);
      bytes = std::min(bytes, *limit - std::min(*limit, taken));
    }
  }
  return bytes;
}

uint64_t total_memory(const path& root) {
  uint64_t bytes = memory_figure(root, "MemTotal:").value_or(0);
  for (const path& group : control_groups(root))
    bytes = std::min(bytes, number_after(group / "memory.max").value_or(bytes));
  return bytes;
}

uint64_t lockable_memory(const path& root) {
  // The kernel's contiguous memory (CMA) region counts as available, but holds only movable pages.
  const uint64_t available = memory_figure(root, "MemAvailable:").value_or(UINT64_MAX);
  return std::min(available_memory(root), available - std::min(available, memory_figure(root, "CmaFree:").value_or(0)));
}

void return_free_memory() { ::malloc_trim(0); }

std::string processor_name(const path& root) {
  const std::string name = line_after(root / "proc/cpuinfo", "model name\t:");
  return name.empty() ? "CPU" : name.substr(0, name.find_last_not_of(' ') + 1);
}

}  // namespace ridge
