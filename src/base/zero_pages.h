// Read-only zeros that take no memory, however many they are.

#pragma once

#include <cstddef>
#include <memory>

namespace ridge {

// Throws InputError if the address space is too small.
std::shared_ptr<const std::byte> zero_pages(size_t bytes);

}  // namespace ridge
