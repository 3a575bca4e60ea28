#include "base/shared_library.h"

#include <dlfcn.h>

namespace ridge {

const char* const kVulkanLoader = "libvulkan.so.1";
const char* const kWebpLibrary = "libwebp.so.7";
const char* const kGifLibrary = "libgif.so.7";

void* find_library_function(const char* library, const char* function) {
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  return handle == nullptr ? nullptr : dlsym(handle, function);
}

}  // namespace ridge
