#pragma once

// Runs dispatches. This is all that a driver's stand-in needs, beside the address space.

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "core/counts.h"
#include "core/order.h"

namespace emulator {

using Extent = std::array<uint32_t, 3>;

// A dispatch as the hardware's registers give it.
struct Launch {
  std::string_view name;
  uint64_t code = 0;
  unsigned wave_size = 32;
  std::array<uint32_t, 3> resources{};  // COMPUTE_PGM_RSRC1 to 3
  std::span<const uint32_t> user_data;
  Extent threads{};
  Extent last_threads{};  // in the last workgroup of each dimension, or 0 if that is whole
  Extent first_group{};
  Extent end_group{};
  Order order;

  uint32_t vector_registers() const { return ((resources[0] & 63) + 1) * (wave_size == 32 ? 8 : 4); }
  uint32_t shared_bytes() const { return (resources[1] >> 15 & 511) * 512; }
};

class Gpu {
 public:
  // `chip` is a name such as "gfx1201".
  Gpu(const std::string& chip, const std::string& llvm_library);
  ~Gpu();

  // Runs every workgroup and checks for hazards. Memory traffic is not counted.
  Counts run(const Launch& launch);
  // Runs only the first workgroup, and counts everything. Since results are then wrong, nothing is checked.
  Counts sample(const Launch& launch);
  // Checks a copy or a fill that the caller makes, as if it were a dispatch. A fill has no `from`.
  void note_copy(const void* to, const void* from, uint64_t bytes, const Order& order);
  // Waits for these dispatches, or for all so far.
  void barrier(const DispatchSet& ended);

 private:
  class Processor;
  std::unique_ptr<Processor> processor_;
};

}  // namespace emulator
