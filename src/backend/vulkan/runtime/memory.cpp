#include "backend/vulkan/runtime/memory.h"

#include <algorithm>
#include <future>
#include <utility>

#include "backend/vulkan/runtime/commands.h"
#include "base/error.h"
#include "base/setting.h"
#include "base/thread_pool.h"

namespace ridge::vulkan {
namespace {

constexpr uint64_t kStagingBytes = uint64_t{32} << 20;  // of each half

// Gathers pieces until half of the staging buffer is full, then writes them on all cores. The device copies them while
// the other half is written.
class Uploader {
 public:
  Uploader(const Device& device, uint64_t half_bytes)
      : device_(device), half_bytes_(half_bytes), staging_(device, 2 * half_bytes, Placement::Host) {}

  void add(const Buffer& target, const Fill& fill) {
    for (uint32_t piece = 0; piece < fill.count; ++piece) {
      if (used_ + fill.piece_bytes > half_ + half_bytes_) flush();
      pieces_.push_back({&fill, piece, used_});
      if (piece == 0 || copies_.empty())
        copies_.push_back({&target, {used_, fill.offset + piece * fill.piece_bytes, 0}});
      copies_.back().region.size += fill.piece_bytes;
      used_ += fill.piece_bytes;
    }
  }

  void finish() {
    flush();
    copying_.get();
  }

 private:
  struct Piece {
    const Fill* fill;
    uint32_t index;
    uint64_t staged_at;
  };
  struct Copy {
    const Buffer* target;
    VkBufferCopy region;
  };

  void flush() {
    pool_.for_each(pieces_.size(), [&](size_t i, unsigned /*thread*/) {
      pieces_[i].fill->write(pieces_[i].index, &staging_.mapped<std::byte>()[pieces_[i].staged_at]);
    });
    if (copying_.valid()) copying_.get();
    copying_ = std::async(std::launch::async, [this, copies = std::exchange(copies_, {})] {
      Commands commands(device_);
      for (const Copy& copy : copies) commands.copy(staging_, *copy.target, {&copy.region, 1});
      commands.run();
    });
    pieces_.clear();
    used_ = half_ = half_bytes_ - half_;
  }

  const Device& device_;
  uint64_t half_bytes_;
  Buffer staging_;
  ThreadPool pool_;
  std::vector<Piece> pieces_;
  std::vector<Copy> copies_;
  uint64_t half_ = 0;  // where the one in use starts
  uint64_t used_ = 0;
  std::future<void> copying_;  // last, so that it ends before what it reads
};

}  // namespace

Buffers allocate(const Device& device, const Resources& resources) {
  const Adapter& adapter = device.adapter();
  uint64_t staging_bytes = std::clamp<uint64_t>(resources.need().weights, 16, kStagingBytes);
  for (const BufferRequest& request : resources.requests()) {
    if (request.bytes > adapter.features.buffer_bytes) {
      throw OutOfMemory("the model needs a buffer of {}, but {} allows {}; lower {}", format_bytes(request.bytes),
                        adapter.info.name, format_bytes(adapter.features.buffer_bytes),
                        request.content == Content::Pages ? Setting::Context : Setting::BatchSize);
    }
    for (const Fill& fill : request.fills) staging_bytes = std::max(staging_bytes, fill.piece_bytes);
  }

  Buffers buffers;
  Uploader uploader(device, staging_bytes);
  for (const BufferRequest& request : resources.requests()) {
    buffers.push_back(std::make_shared<Buffer>(device, request.bytes, request.placement));
    for (const Fill& fill : request.fills) uploader.add(*buffers.back(), fill);
  }
  uploader.finish();
  return buffers;
}

}  // namespace ridge::vulkan
