#include "amdgpu/files.h"

#include <unistd.h>

#include <algorithm>

#include "amdgpu/heaps.h"
#include "amdgpu/machine.h"

namespace emulator {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFolders[] = {"/sys/bus/pci/devices", "/sys/bus/pci/drivers/amdgpu", "/sys/module/amdgpu",
                                         "/sys/module/ttm"};

bool has_ram_of_its_own() { return fs::exists(machine_folder() / "idle_meminfo"); }

// For /proc/PROCESS/fdinfo/DESCRIPTOR.
fs::path client_file(const fs::path& path) {
  const std::string process = path.parent_path().parent_path().filename();
  return machine_folder() / "clients" /
         ((process == "self" ? std::to_string(getpid()) : process) + "." + path.filename().string());
}

std::string stand_in_for(std::string_view path) {
  const bool is_meminfo = path == "/proc/meminfo" && has_ram_of_its_own();
  if (is_meminfo || std::ranges::any_of(kFolders, [&](std::string_view folder) { return path.starts_with(folder); })) {
    if (is_meminfo || path.ends_with("_used")) Heaps::instance().refresh_files();
    return machine_folder() / path.substr(1);
  }
  // The host's limit does not hold for the emulated RAM.
  if (path.starts_with("/sys/fs/cgroup/") && path.ends_with("/memory.max") && has_ram_of_its_own())
    return machine_folder() / path.substr(1);
  if (path.find("/fdinfo/") == std::string_view::npos || !fs::exists(client_file(path))) return {};
  Heaps::instance().refresh_files();
  return client_file(path);
}

}  // namespace

Redirection::Redirection(const char* path) : original_(path) {
  const std::string_view name = path != nullptr ? path : "";
  if (name.starts_with("/sys/") || name.starts_with("/proc/")) ours_ = stand_in_for(name);
}

}  // namespace emulator
