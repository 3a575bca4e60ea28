// Fills address space with zeros. Windows counts ordinary untouched memory against its commit limit.

#pragma once

#include <cstddef>

namespace ridge {

// Maps one small block of zeros over and over, from `start`, which is free and aligned as a view is. Returns false, and
// leaves nothing mapped, if part of the range is taken.
bool map_zero_views(void* start, size_t bytes);

// Also takes a range that is one view of a file.
void unmap_views(void* start, size_t bytes);

}  // namespace ridge
