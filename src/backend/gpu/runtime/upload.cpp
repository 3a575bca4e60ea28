#include "backend/gpu/runtime/upload.h"

#include <algorithm>

#include "backend/gpu/runtime/transfer.h"
#include "base/error.h"
#include "base/setting.h"
#include "base/thread_pool.h"

namespace ridge::gpu {
namespace {

constexpr uint64_t kStagingBytes = uint64_t{32} << 20;  // of each half

// Gathers pieces until half of the staging buffer is full, then writes them on all cores. The device copies them while
// the other half is written.
class Uploader {
 public:
  Uploader(Executor& executor, uint64_t half_bytes)
      : half_bytes_(half_bytes),
        staging_(executor.device().allocate(2 * half_bytes, Placement::Host)),
        transfer_(executor) {}

  void add(const Buffer& target, const Fill& fill) {
    for (uint32_t piece = 0; piece < fill.count; ++piece) {
      if (used_ + fill.piece_bytes > half_ + half_bytes_) flush();
      pieces_.push_back({&fill, piece, used_});
      if (piece == 0 || copies_.empty())
        copies_.push_back({&target, {used_, fill.offset + piece * fill.piece_bytes, 0}});
      copies_.back().region.bytes += fill.piece_bytes;
      used_ += fill.piece_bytes;
    }
  }

  void finish() {
    flush();
    transfer_.wait();
  }

 private:
  struct Piece {
    const Fill* fill;
    uint32_t index;
    uint64_t staged_at;
  };
  struct Copy {
    const Buffer* target;
    CopyRegion region;
  };

  void flush() {
    pool_.for_each(pieces_.size(), [&](size_t i, unsigned /*thread*/) {
      pieces_[i].fill->write(pieces_[i].index, &staging_->mapped<std::byte>()[pieces_[i].staged_at]);
    });
    Recording& recording = transfer_.begin();
    for (const Copy& copy : copies_) recording.copy(*staging_, *copy.target, {&copy.region, 1});
    transfer_.submit();
    copies_.clear();
    pieces_.clear();
    used_ = half_ = half_bytes_ - half_;
  }

  uint64_t half_bytes_;
  std::unique_ptr<Buffer> staging_;
  ThreadPool pool_;
  std::vector<Piece> pieces_;
  std::vector<Copy> copies_;
  uint64_t half_ = 0;  // where the one in use starts
  uint64_t used_ = 0;
  Transfer transfer_;  // last, so that it ends before what it reads
};

}  // namespace

Buffers upload(Executor& executor, const Resources& resources) {
  Device& device = executor.device();
  uint64_t staging_bytes = std::clamp<uint64_t>(resources.need().weights, 16, kStagingBytes);
  for (const BufferRequest& request : resources.requests()) {
    if (request.bytes > device.features().buffer_bytes) {
      throw OutOfMemory("the model needs a buffer of {}, but {} allows {}; lower {}", format_bytes(request.bytes),
                        device.info().name, format_bytes(device.features().buffer_bytes),
                        request.content == Content::Pages ? Setting::Context : Setting::BatchSize);
    }
    for (const Fill& fill : request.fills) staging_bytes = std::max(staging_bytes, fill.piece_bytes);
  }

  Buffers buffers;
  Uploader uploader(executor, staging_bytes);
  for (const BufferRequest& request : resources.requests()) {
    buffers.push_back(device.allocate(request.bytes, request.placement));
    for (const Fill& fill : request.fills) uploader.add(*buffers.back(), fill);
  }
  uploader.finish();
  return buffers;
}

}  // namespace ridge::gpu
