// Reads the text files that users give.

#pragma once

#include <cstddef>
#include <string>

namespace ridge {

inline constexpr size_t kLargestTextFile = size_t{16} << 20;

// Reads a file, a pipe or, for "-", standard input. A byte order mark is dropped, and UTF-16 that has one, as
// PowerShell writes it, becomes UTF-8. Other bytes stay as they are.
// Throws InputError, also for more than kLargestTextFile bytes.
std::string read_text_file(const std::string& path);

// The same sources, as they are, up to so many bytes. Throws InputError.
std::string read_start_of_file(const std::string& path, size_t most);

// What to call that path in a message.
std::string text_file_name(const std::string& path);

}  // namespace ridge
