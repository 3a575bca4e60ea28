// Opens optional system libraries at run time.

#pragma once

#include <span>

namespace ridge {

// Finds a function of a system library that may be absent; null if either is missing. The library stays loaded.
void* find_library_function(const char* library, const char* function);

extern const char* const kVulkanLoader;

// The names that the HIP runtime has had, the newest first.
extern const std::span<const char* const> kHipRuntimes;

// Windows has neither, so there they are linked in, and these name the program itself.
extern const char* const kWebpLibrary;
extern const char* const kGifLibrary;

}  // namespace ridge
