// Opens optional system libraries at run time.

#pragma once

namespace ridge {

// Finds a function of a system library that may be absent; null if either is missing. The library stays loaded.
void* find_library_function(const char* library, const char* function);

inline constexpr const char* kVulkanLoader = "libvulkan.so.1";

}  // namespace ridge
