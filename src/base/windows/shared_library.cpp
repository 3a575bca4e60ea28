#include "base/shared_library.h"

#include "base/windows/win32.h"

namespace ridge {
namespace {

constexpr const char* kHipNames[]{"amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll"};

}  // namespace

const char* const kVulkanLoader = "vulkan-1.dll";
const std::span<const char* const> kHipRuntimes = kHipNames;
const char* const kWebpLibrary = "";
const char* const kGifLibrary = "";

// Only the system's folder is searched, so that a DLL among the user's downloads is never run.
void* find_library_function(const char* library, const char* function) {
  HMODULE module = *library == '\0' ? GetModuleHandleW(nullptr)
                                    : LoadLibraryExW(wide(library).c_str(), nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
  return module == nullptr ? nullptr : reinterpret_cast<void*>(GetProcAddress(module, function));
}

}  // namespace ridge
