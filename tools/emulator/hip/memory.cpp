#include "hip/memory.h"

#include <amdgpu_drm.h>
#include <fcntl.h>

#include <algorithm>
#include <cstring>

#include "amdgpu/heaps.h"
#include "amdgpu/settings.h"
#include "core/address_space.h"
#include "hip/streams.h"

namespace emulator::hip {
namespace {

// RADV takes its addresses from both ends of the space.
constexpr uint64_t kFirstAddress = uint64_t{1} << 39;
constexpr uint64_t kEndAddress = kFirstAddress + (uint64_t{7} << 36);
constexpr uint64_t kPageBytes = 4096;
constexpr uint64_t kGapBytes = 2 << 20;
// New memory is not zero. A larger part would take the host's RAM and time.
constexpr uint64_t kMostSoiledBytes = 16 << 20;

uint64_t rounded(uint64_t bytes, uint64_t unit) { return (bytes + unit - 1) / unit * unit; }

// The kernel serves an integrated GPU from GTT where that is the larger.
bool device_memory_is_gtt() {
  const HeapBytes sizes = Heaps::instance().sizes();
  return setting("CHIP") == "gfx1151" && sizes.gtt > sizes.vram;
}

uint64_t room_in(bool gtt) {
  const HeapBytes sizes = Heaps::instance().sizes();
  const HeapBytes used = Heaps::instance().used();
  return gtt ? sizes.gtt - std::min(sizes.gtt, used.gtt) : sizes.vram - std::min(sizes.vram, used.vram);
}

// Unlike Vulkan's buffers, these do not spill from VRAM.
void account(uint32_t handle, uint64_t bytes, bool gtt) {
  static const int descriptor = open("/dev/null", O_RDONLY | O_CLOEXEC);  // for its fdinfo
  const uint64_t domain = gtt ? AMDGPU_GEM_DOMAIN_GTT : AMDGPU_GEM_DOMAIN_VRAM;
  require(bytes <= room_in(gtt) && Heaps::instance().add(handle, bytes, domain, descriptor), hipErrorOutOfMemory);
}

hipError_t allocate(void** pointer, size_t bytes, Memory::Kind kind) {
  return call([&] {
    require(pointer != nullptr, hipErrorInvalidValue);
    *pointer = nullptr;
    refuse_during_capture("an allocation");
    if (bytes > 0) *pointer = the<Memory>().allocate(bytes, kind);
  });
}

hipError_t release(void* pointer, Memory::Kind kind) {
  return call([&] {
    if (pointer == nullptr) return;
    refuse_during_capture("freeing memory");
    the<Timeline>().wait_for_all();
    the<Memory>().free(pointer, kind);
  });
}

void copy_bytes(Dispatcher& dispatcher, const Order& order, void* to, const void* from, size_t bytes) {
  std::byte* target = the<Memory>().find(to, bytes);
  const std::byte* source = the<Memory>().find(from, bytes);
  if (target == nullptr) target = static_cast<std::byte*>(to);
  if (source == nullptr) source = static_cast<const std::byte*>(from);
  if (target < source + bytes && source < target + bytes) stop("a copy overlaps its source");
  dispatcher.note_copy(target, source, bytes, order);
  if (!dispatcher.skips_copy_of(bytes)) std::memcpy(target, source, bytes);
}

}  // namespace

uint64_t Memory::next_address(uint64_t bytes) {
  for (unsigned wraps = 0; wraps < 3;) {
    if (next_ < kFirstAddress || next_ + bytes + kGapBytes > kEndAddress) {
      next_ = kFirstAddress;
      ++wraps;
    }
    const auto taken = allocations_.lower_bound(next_);
    const bool fits = taken == allocations_.end() || next_ + bytes + kGapBytes <= taken->first;
    const uint64_t start = fits ? next_ : taken->first;
    next_ = start + rounded(fits ? bytes : taken->second.bytes, kGapBytes) + kGapBytes;
    if (fits) return start;
  }
  stop("the GPU's addresses have run out");
}

void* Memory::allocate(uint64_t bytes, Kind kind) {
  require(bytes < kEndAddress - kFirstAddress, hipErrorOutOfMemory);
  const uint64_t mapped = rounded(bytes, kPageBytes);
  if (kind != Kind::Runtime) account(last_handle_ + 1, mapped, kind == Kind::Pinned || device_memory_is_gtt());
  const uint64_t address = next_address(mapped);
  void* place = Pages(mapped).map(0, mapped, at_address(address));
  if (kind != Kind::Runtime && setting("WORK") == "all") std::memset(place, 0xFF, std::min(mapped, kMostSoiledBytes));
  allocations_[address] = {bytes, kind, ++last_handle_};
  return kind == Kind::Device ? std::bit_cast<void*>(address) : place;
}

void Memory::free(const void* pointer, Kind kind) {
  const auto found = allocations_.find(std::bit_cast<uint64_t>(pointer) & kAddressMask);
  if (found == allocations_.end() || found->second.kind != kind) stop("memory is freed twice, or by the wrong call");
  if (kind != Kind::Runtime) Heaps::instance().remove(found->second.handle);
  unmap_addresses(found->first, rounded(found->second.bytes, kPageBytes));
  allocations_.erase(found);
}

std::byte* Memory::find(const void* pointer, uint64_t bytes) const {
  const auto number = std::bit_cast<uint64_t>(pointer);
  const uint64_t address = number & kAddressMask;
  if (address < kFirstAddress || (number != address && pointer != at_address(address))) return nullptr;
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin() || address + bytes > std::prev(after)->first + std::prev(after)->second.bytes)
    stop("page fault: a copy of " + std::to_string(bytes) + " bytes at " + hex(address) + " lies in no one buffer");
  return at_address(address);
}

size_t Memory::count(Kind kind) const {
  return std::ranges::count_if(allocations_, [&](const auto& entry) { return entry.second.kind == kind; });
}

uint64_t Memory::total_bytes() {
  return device_memory_is_gtt() ? Heaps::instance().sizes().gtt : Heaps::instance().sizes().vram;
}

uint64_t Memory::free_bytes() { return room_in(device_memory_is_gtt()); }

HIP_CALL hipMemGetInfo(size_t* free, size_t* total) {
  return call([&] {
    *free = Memory::free_bytes();
    *total = Memory::total_bytes();
  });
}

HIP_CALL hipMalloc(void** ptr, size_t size) { return allocate(ptr, size, Memory::Kind::Device); }

HIP_CALL hipFree(void* ptr) { return release(ptr, Memory::Kind::Device); }

HIP_CALL hipHostMalloc(void** ptr, size_t size, unsigned flags) {
  constexpr unsigned kContradiction = hipHostMallocCoherent | hipHostMallocNonCoherent;
  return (flags & kContradiction) == kContradiction ? hipErrorInvalidValue : allocate(ptr, size, Memory::Kind::Pinned);
}

HIP_CALL hipHostFree(void* ptr) { return release(ptr, Memory::Kind::Pinned); }

HIP_CALL hipMemcpyAsync(void* dst, const void* src, size_t sizeBytes, hipMemcpyKind kind, hipStream_t stream) {
  return call([&] {
    if (kind != hipMemcpyDefault) stop("only hipMemcpyDefault is emulated");
    if (sizeBytes == 0) return;
    require(dst != nullptr && src != nullptr, hipErrorInvalidValue, "a copy has a null pointer");
    const bool pageable =
        the<Memory>().find(dst, sizeBytes) == nullptr || the<Memory>().find(src, sizeBytes) == nullptr;
    Stream& queue = stream_of(stream);
    queue.add([=](Dispatcher& dispatcher, const Order& order) { copy_bytes(dispatcher, order, dst, src, sizeBytes); });
    if (pageable && queue.capture == nullptr) the<Timeline>().wait_for(queue.clock);
  });
}

HIP_CALL hipMemsetD32Async(hipDeviceptr_t dst, int value, size_t count, hipStream_t stream) {
  return call([&] {
    if (count == 0) return;
    require(the<Memory>().find(dst, 4 * count) != nullptr && std::bit_cast<uint64_t>(dst) % 4 == 0,
            hipErrorInvalidValue, "a fill is not aligned, or not in the runtime's memory");
    stream_of(stream).add([=](Dispatcher& dispatcher, const Order& order) {
      auto* words = reinterpret_cast<int*>(the<Memory>().find(dst, 4 * count));
      dispatcher.note_copy(words, nullptr, 4 * count, order);
      if (!dispatcher.skips_copy_of(4 * count)) std::fill_n(words, count, value);
    });
  });
}

}  // namespace emulator::hip
