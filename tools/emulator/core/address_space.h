#pragma once

// The GPU's addresses are offsets into one reserved range of the host's, so a stray access is a segmentation fault.

#include <cstddef>
#include <cstdint>

namespace emulator {

// Drivers fill each half of the 48-bit space from one end, so the low bits tell their addresses apart.
inline constexpr uint64_t kAddressMask = (uint64_t{1} << 40) - 1;

// It is aligned to its size, so a pointer into it is also an address for the GPU.
std::byte* address_space();

template <class T = std::byte>
T* at_address(uint64_t address) {
  return reinterpret_cast<T*>(address_space() + (address & kAddressMask));
}

// Zeros that can be mapped at several places, and that take up RAM only where they are touched.
class Pages {
 public:
  explicit Pages(uint64_t bytes);
  ~Pages();
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;

  std::byte* data() const { return data_; }
  // Maps a part at `place`, or anywhere if that is null. The mapping outlives this object.
  void* map(uint64_t offset, uint64_t bytes, void* place) const;

 private:
  std::byte* data_;
  uint64_t bytes_;
};

void unmap_addresses(uint64_t address, uint64_t bytes);

}  // namespace emulator
