#include "backend/hip/runtime/api.h"

#include <algorithm>

#include "base/error.h"
#include "base/setting.h"
#include "base/shared_library.h"

namespace ridge::hip {
namespace {

constexpr int kOldestMajorVersion = 6;
// A version is major * kMajor + minor * kMinor + patch.
constexpr int kMajor = 10'000'000;
constexpr int kMinor = 100'000;

template <class Function>
void find_function(const char* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(find_library_function(library, name));
  if (function == nullptr)
    throw InputError("the HIP runtime {} has no {}; update it, or use {} vulkan", library, name, Setting::Device);
}

Api open_runtime() {
  const auto library = std::ranges::find_if(
      kHipRuntimes, [](const char* name) { return find_library_function(name, "hipRuntimeGetVersion") != nullptr; });
  if (library == kHipRuntimes.end()) {
    throw InputError("the HIP runtime ({}) was not found; install ROCm's or AMD's Windows driver, or use {} vulkan",
                     kHipRuntimes[0], Setting::Device);
  }
  Api found;
  int version = 0;
  find_function(*library, "hipRuntimeGetVersion", found.hipRuntimeGetVersion);
  // Some runtimes tell their version only where they have a device.
  const bool tells = found.hipRuntimeGetVersion(&version) == Status::Success;
  found.version = format_text("{}.{}.{}", version / kMajor, version % kMajor / kMinor, version % kMinor);
  if (tells && version / kMajor < kOldestMajorVersion) {
    throw InputError("the HIP runtime has version {}, and Ridge needs {}.0 or later; update it, or use {} vulkan",
                     found.version, kOldestMajorVersion, Setting::Device);
  }
#define RIDGE_FIND(name, ...) find_function(*library, #name, found.name);
  RIDGE_HIP_FUNCTIONS(RIDGE_FIND)
  RIDGE_FIND(hipGetErrorString)
#undef RIDGE_FIND
  return found;
}

}  // namespace

const Api& api() {
  static const Api opened = open_runtime();
  return opened;
}

void check(Status status, std::string_view action) {
  switch (status) {
    case Status::Success:
      return;
    case Status::OutOfMemory:
      throw OutOfMemory("could not {}: out of memory; close other programs, or lower {} or {}", action,
                        Setting::Context, Setting::MemoryLimit);
    case Status::IllegalAddress:
    case Status::LaunchTimeOut:
    case Status::LaunchFailure:
      throw DeviceLost("could not {}: the GPU stopped responding ({}); the system's log may say why", action,
                       api().hipGetErrorString(status));
    default:
      throw Error("could not {}: HIP reports \"{}\"", action, api().hipGetErrorString(status));
  }
}

}  // namespace ridge::hip
