#pragma once

// Removes the code that a pipeline's specialisation constants rule out.

#include <cstdint>
#include <span>
#include <vector>

namespace ridge::vulkan {

// A shader holds the decoders of all weight types, so up to nine tenths of it are dead in any one pipeline. Drivers
// find that out too, but only after seconds. The result must be compiled with the same constants.
std::vector<uint32_t> without_dead_code(std::span<const uint32_t> code, std::span<const uint32_t> constants);

}  // namespace ridge::vulkan
