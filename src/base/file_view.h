// The operating system's side of MappedFile.

#pragma once

#include <cstddef>
#include <system_error>

#include "base/open_file.h"

namespace ridge {

// Maps the start of a file read-only. Null on a failure.
void* map_view(const OpenFile& file, size_t bytes, std::error_code& error);
void unmap_view(void* start, size_t bytes);

// Takes them out of the process's memory, and makes them the first that the system reuses.
void release_view_pages(void* start, size_t bytes);

// From now on, when a page of a view cannot be read, `recover` is called with the address, on the thread that read it.
// The read is repeated if that returns true, and otherwise the process ends.
void catch_unreadable_pages(bool (*recover)(void* address));

// Returns false if it cannot.
bool replace_view_with_zeros(void* start, size_t bytes);

}  // namespace ridge
