#pragma once

// The runtime's allocations. The host cannot use a device pointer, and a freed address is not soon given again.

#include <cstddef>
#include <cstdint>
#include <map>

namespace emulator::hip {

class Memory {
 public:
  // The runtime's own memory, for code and arguments, is not counted.
  enum class Kind : uint8_t { Device, Pinned, Runtime };

  void* allocate(uint64_t bytes, Kind kind);
  void free(const void* pointer, Kind kind);
  // Where the emulator finds these bytes, or null for the host's ordinary memory.
  std::byte* find(const void* pointer, uint64_t bytes) const;
  size_t count(Kind kind) const;

  static uint64_t total_bytes();
  static uint64_t free_bytes();

 private:
  struct Allocation {
    uint64_t bytes;
    Kind kind;
    uint32_t handle;
  };

  uint64_t next_address(uint64_t bytes);

  std::map<uint64_t, Allocation> allocations_;
  uint64_t next_ = 0;
  uint32_t last_handle_ = 1U << 31;  // above those of the Vulkan driver's buffers
};

}  // namespace emulator::hip
