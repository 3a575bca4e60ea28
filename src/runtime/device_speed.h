#pragma once

// How fast a GPU is beside others, for dividing a model's layers among them.

#include <filesystem>

#include "graph/instruments.h"

namespace ridge {

// The bytes that it reads from its memory in a second, which is what bounds decode. It is measured once for each
// hardware and driver and kept in the folder, so like cards count as equal and every start divides a model alike.
double memory_speed(Instruments& instruments, const std::filesystem::path& folder);

}  // namespace ridge
