#pragma once

// Which earlier dispatches one waits for, where streams and events say so instead of barriers.

#include <cstdint>
#include <functional>

namespace emulator {

// Says whether it holds the dispatch with this number.
using DispatchSet = std::function<bool(uint64_t number)>;

struct Order {
  uint64_t number = 0;
  DispatchSet follows;  // without it, only those before the last barrier
};

}  // namespace emulator
