// Writes a comparison as HTML.

#pragma once

#include <span>
#include <string>
#include <string_view>

#include "workshop/benchmark.h"

namespace ridge {

// A page that needs no other file, with each test's ratio and a plot of its rounds.
std::string comparison_page(std::string_view first, std::string_view second, std::span<const TestComparison> tests);

}  // namespace ridge
