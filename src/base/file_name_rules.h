// Which names a file can have.

#pragma once

#include <string_view>

namespace ridge {

// Whether Windows takes each step of a relative path, written with slashes, for the name of a file. It forbids some
// characters, drops a last dot or space, and reads "C:x" as a drive, "a:b" as a stream and "nul.gguf" as a device.
bool windows_allows_name(std::string_view path);

// The same for the system that this is.
bool system_allows_name(std::string_view path);

}  // namespace ridge
