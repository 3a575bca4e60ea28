#include "backend/gpu/runtime/keep_awake.h"

#include "base/amdgpu.h"
#include "base/error.h"

namespace ridge::gpu {
namespace {

// The least work that reaches the GPU.
class Nudge {
 public:
  explicit Nudge(Device& device)
      : buffer_(device.allocate(16, Placement::Device)), queue_(device.share_queue()), recording_(queue_->record()) {
    recording_->publish(Consumer::AnyWork);
    recording_->fill(*buffer_, 0);
    recording_->finish();
  }

  void run() {
    if (has_failed_) return;
    try {
      queue_->submit(*recording_, {}, false).wait();
    } catch (const Error&) {
      has_failed_ = true;  // the next step meets the same failure, and reports it
    }
  }

 private:
  std::unique_ptr<Buffer> buffer_;
  std::unique_ptr<Queue> queue_;
  std::unique_ptr<Recording> recording_;
  bool has_failed_ = false;
};

// Any call into amdgpu restarts its idle timer, and asking for the budget makes one.
void call_amdgpu(const Device& device) {
  try {
    device.heaps();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next step meets the same failure, and reports it
  }
}

}  // namespace

std::unique_ptr<Heartbeat> keep_awake(Device& device, Heartbeat::Seconds duration, Heartbeat::Seconds interval) {
  const DeviceInfo& info = device.info();
  if (duration.count() <= 0 || info.kind != DeviceKind::DiscreteGpu) return nullptr;
  // Windows counts only work as use. Any card may power down there, once its monitors sleep.
  if (device.heaps().wddm)
    return std::make_unique<Heartbeat>([nudge = std::make_shared<Nudge>(device)] { nudge->run(); }, interval, duration);
  if (!Amdgpu(info.pci_address).may_suspend()) return nullptr;
  return std::make_unique<Heartbeat>([&device] { call_amdgpu(device); }, interval, duration);
}

}  // namespace ridge::gpu
