#pragma once

// Does as much of each dispatch and copy as the user asked for, and keeps the log of dispatches.

#include <fstream>

#include "core/gpu.h"

namespace emulator {

class Dispatcher {
 public:
  Dispatcher();

  void dispatch(const Launch& launch);
  void note_copy(const void* to, const void* from, uint64_t bytes, const Order& order);
  void barrier(const DispatchSet& ended = {});
  // Without the work, large buffers stay untouched and so take up no RAM.
  bool skips_copy_of(uint64_t bytes) const;

 private:
  enum class Work : uint8_t { All, Sample, None };

  Work work_;
  std::unique_ptr<Gpu> gpu_;  // null without work
  std::ofstream log_;
};

}  // namespace emulator
