#include "base/shared_library.h"

#include <dlfcn.h>

namespace ridge {
namespace {

// AMD's own packages install outside the loader's path.
constexpr const char* kHipNames[]{"libamdhip64.so.7", "/opt/rocm/lib/libamdhip64.so.7",
                                  "libamdhip64.so.6", "/opt/rocm/lib/libamdhip64.so.6",
                                  "libamdhip64.so.5", "/opt/rocm/lib/libamdhip64.so.5"};

}  // namespace

const char* const kVulkanLoader = "libvulkan.so.1";
const std::span<const char* const> kHipRuntimes = kHipNames;
const char* const kWebpLibrary = "libwebp.so.7";
const char* const kGifLibrary = "libgif.so.7";

void* find_library_function(const char* library, const char* function) {
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  return handle == nullptr ? nullptr : dlsym(handle, function);
}

}  // namespace ridge
