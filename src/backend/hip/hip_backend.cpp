#include "backend/hip/hip_backend.h"

#include <algorithm>
#include <utility>

#include "backend/gpu/kernels/library.h"
#include "backend/hip/runtime/buffer.h"
#include "backend/hip/runtime/options.h"
#include "backend/hip/runtime/queue.h"
#include "base/error.h"
#include "base/setting.h"

namespace ridge {
namespace hip {
namespace {

class Device final : public gpu::Device {
 public:
  Device(Adapter adapter, const HipOptions& options)
      : adapter_(std::move(adapter)), modes_(read_modes(options.settings)) {
    gpu::Features& features = adapter_.features;
    if (options.largest_buffer < features.buffer_bytes) {
      features.buffer_bytes = options.largest_buffer;
      adapter_.details.hardware += format_text(" held to {}", format_bytes(features.buffer_bytes));
    }
    for (uint32_t& most : features.workgroups) most = std::min(most, options.most_workgroups);
    adapter_.details.kernels = features.kernels->digest();
  }

  const DeviceInfo& info() const override { return adapter_.info; }
  const gpu::Features& features() const override { return adapter_.features; }
  DeviceDetails details() const override { return adapter_.details; }
  gpu::Heaps heaps() const override { return adapter_.heaps(); }
  gpu::Pipelines& pipelines() override { return pipelines_; }

  // The runtime itself gathers small buffers in blocks.
  std::unique_ptr<gpu::Buffer> allocate(uint64_t bytes, gpu::Placement placement, bool /*alone*/) override {
    return std::make_unique<Buffer>(adapter_, bytes, placement);
  }

  gpu::Queue& queue() override {
    if (queue_ == nullptr) queue_ = std::make_unique<Queue>(adapter_, pipelines_, modes_.two_streams);
    return *queue_;
  }

  gpu::Queue& copy_queue() override {
    if (!modes_.separate_copy_queue) return queue();
    if (copy_queue_ == nullptr) copy_queue_ = share_queue();
    return *copy_queue_;
  }

  std::unique_ptr<gpu::Queue> share_queue() override { return std::make_unique<Queue>(adapter_, pipelines_, false); }

 private:
  Adapter adapter_;
  Modes modes_;
  Pipelines pipelines_{adapter_};
  std::unique_ptr<gpu::Queue> queue_;
  std::unique_ptr<gpu::Queue> copy_queue_;
};

}  // namespace
}  // namespace hip

std::vector<DeviceInfo> list_hip_devices() {
  std::vector<DeviceInfo> devices;
  for (hip::Adapter& adapter : hip::find_adapters()) devices.push_back(std::move(adapter.info));
  return devices;
}

std::unique_ptr<Backend> make_hip_backend(uint32_t index, const HipOptions& options,
                                          const gpu::BackendOptions& common) {
  std::vector<hip::Adapter> adapters = hip::find_adapters();
  if (index >= adapters.size()) throw InputError("there is no HIP device {}; use {} hip:0", index, Setting::Device);
  return gpu::make_backend(std::make_unique<hip::Device>(std::move(adapters[index]), options), common);
}

}  // namespace ridge
