#pragma once

// What compare, bisect and optimize take from the options alike.

#include "cli/options.h"
#include "workshop/workshop.h"

namespace ridge {

Benchmark benchmark_from(const Options& options);
BuildRecipe recipe_from(const Options& options);

}  // namespace ridge
