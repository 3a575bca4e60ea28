// Prefetches parts of a mapped file.

#pragma once

#include <cstddef>
#include <span>

namespace ridge {

// Starts to fetch these bytes of a mapped file from its disk, and no more than their pages. It does not wait.
void read_ahead(std::span<const std::byte> bytes);

}  // namespace ridge
