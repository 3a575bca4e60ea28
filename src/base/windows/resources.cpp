#include "base/resources.h"

#include <malloc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/windows/win32.h"

namespace ridge {
namespace {

using std::filesystem::path;

MEMORYSTATUSEX memory_status() {
  MEMORYSTATUSEX status{.dwLength = sizeof status};
  GlobalMemoryStatusEx(&status);
  return status;
}

}  // namespace

// Of the process's own group of processors, which has up to 64.
unsigned usable_cores(const path& /*root*/) {
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) == FALSE || allowed == 0) allowed = ~DWORD_PTR{0};
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  GetLogicalProcessorInformation(parts.data(), &bytes);
  const auto is_allowed_core = [&](const SYSTEM_LOGICAL_PROCESSOR_INFORMATION& part) {
    return part.Relationship == RelationProcessorCore && (part.ProcessorMask & allowed) != 0;
  };
  return std::max<unsigned>(std::ranges::count_if(parts, is_allowed_core), 1);
}

uint64_t available_memory(const path& /*root*/) { return memory_status().ullAvailPhys; }

uint64_t total_memory(const path& /*root*/) { return memory_status().ullTotalPhys; }

uint64_t lockable_memory(const path& root) { return available_memory(root); }

void return_free_memory() { _heapmin(); }

std::string processor_name(const path& /*root*/) {
  std::array<wchar_t, 256> text{};
  DWORD bytes = sizeof text;
  RegGetValueW(HKEY_LOCAL_MACHINE, L"HARDWARE\\DESCRIPTION\\System\\CentralProcessor\\0", L"ProcessorNameString",
               RRF_RT_REG_SZ | RRF_ZEROONFAILURE, nullptr, text.data(), &bytes);
  const std::string name = narrow(text.data());
  return name.empty() ? "CPU" : name.substr(0, name.find_last_not_of(' ') + 1);
}

}  // namespace ridge
