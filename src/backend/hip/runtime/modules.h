#pragma once

// The machine code that the build embeds: a module for each chip and source file.

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ridge::hip {

struct PackedModule {
  std::string_view chip;
  std::string_view name;
  std::string_view bytes;  // compressed
};

std::span<const PackedModule> packed_modules();

std::vector<std::string_view> chips_with_code();

// Throws if the build has none.
std::string module_image(std::string_view chip, std::string_view name);

// Changes with any module.
std::string modules_fingerprint();

}  // namespace ridge::hip
