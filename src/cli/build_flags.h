// The flags that compare, bisect and optimize share.

#pragma once

#include <cstdint>

#include "cli/flags.h"
#include "workshop/workshop.h"

namespace ridge {

inline constexpr uint32_t kMostComparedRounds = 500;

// The model, the tests and the time limit.
void declare_benchmark(Flags& flags, Benchmark& benchmark);

// Those, and how a commit is built and run.
void declare_recipe(Flags& flags, BuildRecipe& recipe);

// For the commands that build from git. Throws InputError on any other system.
void require_linux(std::string_view command);

}  // namespace ridge
