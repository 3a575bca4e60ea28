#pragma once

// A gpu::Device in the host's memory that notes what it is asked. It copies and fills, but runs no kernels, and it
// does no work before the host waits for it.

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "backend/gpu/device.h"
#include "memory/mock_radeon.h"

namespace ridge::test {

// A shader's name for each dispatch, "|" for a barrier, "/" for a split, and "copy" or "fill".
using Script = std::vector<std::string>;

struct DeviceLog {
  std::vector<Script> submitted;
  size_t driver_calls = 0;              // that submitted those
  size_t finished = 0;                  // of those
  std::vector<Script> before_barriers;  // the dispatches that each barrier was told of
  size_t recordings_made = 0;
  size_t recordings_alive = 0;
  size_t buffers_made = 0;
  size_t buffers_alive = 0;
  uint64_t largest_host_buffer = 0;
  std::function<void(const gpu::Dispatch&, const gpu::Buffers&)> kernel;  // stands in for all, if it is set
};

class FakeBuffer final : public gpu::Buffer {
 public:
  FakeBuffer(DeviceLog& log, uint64_t bytes) : log_(log), bytes_(bytes) {
    ++log_.buffers_made;
    ++log_.buffers_alive;
  }
  ~FakeBuffer() override { --log_.buffers_alive; }

  uint64_t bytes() const override { return bytes_.size(); }
  const void* block() const override { return this; }

 private:
  void* host_address() const override { return bytes_.data(); }

  DeviceLog& log_;
  mutable std::vector<std::byte> bytes_;
};

class FakeRecording final : public gpu::Recording {
 public:
  explicit FakeRecording(DeviceLog& log) : log_(log) {
    ++log_.recordings_made;
    ++log_.recordings_alive;
  }
  ~FakeRecording() override {
    EXPECT_FALSE(running_) << "a recording was destroyed while it ran";
    --log_.recordings_alive;
  }

  void dispatch(const gpu::Dispatch& dispatch, std::span<const uint32_t> /*arguments*/,
                const gpu::Buffers& buffers) override {
    script_.emplace_back(dispatch.pipeline.shader);
    if (log_.kernel) transfers_.emplace_back([this, dispatch, &buffers] { log_.kernel(dispatch, buffers); });
  }

  void copy(const gpu::Buffer& from, const gpu::Buffer& to, std::span<const gpu::CopyRegion> regions) override {
    script_.emplace_back("copy");
    for (const gpu::CopyRegion& region : regions) {
      ASSERT_LE(region.from + region.bytes, from.bytes());
      ASSERT_LE(region.to + region.bytes, to.bytes());
      transfers_.emplace_back([&from, &to, region] {
        std::copy_n(&from.mapped<std::byte>()[region.from], region.bytes, &to.mapped<std::byte>()[region.to]);
      });
    }
  }

  void fill(const gpu::Buffer& buffer, uint32_t word) override {
    script_.emplace_back("fill");
    transfers_.emplace_back([&buffer, word] { std::ranges::fill(buffer.mapped<uint32_t>(), word); });
  }

  void barrier(std::span<const gpu::Dispatch> finished) override {
    script_.emplace_back("|");
    Script& names = log_.before_barriers.emplace_back();
    for (const gpu::Dispatch& dispatch : finished) names.emplace_back(dispatch.pipeline.shader);
  }

  void publish(gpu::Consumer /*consumer*/) override {}
  void split() override { script_.emplace_back("/"); }
  void reserve_stamps(uint32_t count) override { reserved_stamps_ = count; }
  void stamp() override { ++stamps_; }
  std::vector<double> stamped_seconds() const override { return std::vector(stamps_ - 1, 1e-6); }

  void finish() override {
    EXPECT_EQ(stamps_, reserved_stamps_);
    finished_ = true;
  }

  void restart() override {
    EXPECT_FALSE(running_) << "a recording was restarted while it ran";
    script_.clear();
    transfers_.clear();
    stamps_ = reserved_stamps_ = 0;
    finished_ = false;
  }

  void start() const {
    EXPECT_TRUE(finished_) << "a recording was submitted unfinished";
    EXPECT_FALSE(std::exchange(running_, true)) << "a recording was submitted while it ran";
    log_.submitted.push_back(script_);
  }

  void run() const {
    for (const auto& transfer : transfers_) transfer();
    running_ = false;
    ++log_.finished;
  }

 private:
  DeviceLog& log_;
  Script script_;
  std::vector<std::function<void()>> transfers_;
  uint32_t reserved_stamps_ = 0;
  uint32_t stamps_ = 0;
  bool finished_ = false;
  mutable bool running_ = false;
};

// Each timed submission takes a second, and the next starts at once.
class FakeQueue final : public gpu::Queue {
 public:
  explicit FakeQueue(DeviceLog& log) : log_(log) {}

  std::unique_ptr<gpu::Recording> record() override { return std::make_unique<FakeRecording>(log_); }

  void send(const gpu::Buffer& /*buffer*/, uint64_t /*bytes*/) override {}

  gpu::Ticket submit(const gpu::Recording& recording, gpu::Ticket /*after*/, bool timed) override {
    ++log_.driver_calls;
    pending_.emplace_back(&static_cast<const FakeRecording&>(recording))->start();
    if (timed) intervals_.push_back({.start = 1.0 * intervals_.size(), .end = 1.0 * intervals_.size() + 1});
    return {this, log_.submitted.size()};
  }

  std::vector<gpu::Ticket> submit_together(std::span<const Part> parts, gpu::Ticket after) override {
    log_.driver_calls -= parts.size() - 1;
    return Queue::submit_together(parts, after);
  }

  bool has_reached(uint64_t number) const override { return log_.finished >= number; }

  void wait(uint64_t number) const override {
    for (; !has_reached(number); pending_.pop_front()) pending_.front()->run();
  }

  void drain() const noexcept override { wait(log_.submitted.size()); }
  std::vector<gpu::Interval> take_intervals() override { return std::exchange(intervals_, {}); }

 private:
  DeviceLog& log_;
  mutable std::deque<const FakeRecording*> pending_;
  std::vector<gpu::Interval> intervals_;
};

class FakeDevice final : public gpu::Device, gpu::Pipelines {
 public:
  explicit FakeDevice(DeviceLog& log, DeviceKind kind = DeviceKind::DiscreteGpu)
      : log_(log), info_{.name = "Fake", .kind = kind}, queue_(log) {}

  const DeviceInfo& info() const override { return info_; }
  const gpu::Features& features() const override { return kRdna3; }
  DeviceDetails details() const override { return {}; }
  gpu::Heaps heaps() const override { return memory; }

  std::unique_ptr<gpu::Buffer> allocate(uint64_t bytes, gpu::Placement placement, bool /*alone*/) override {
    if (placement == gpu::Placement::Host) log_.largest_host_buffer = std::max(log_.largest_host_buffer, bytes);
    return std::make_unique<FakeBuffer>(log_, bytes);
  }

  gpu::Queue& queue() override { return queue_; }
  gpu::Queue& copy_queue() override { return queue_; }
  std::unique_ptr<gpu::Queue> share_queue() override { return std::make_unique<FakeQueue>(log_); }
  gpu::Pipelines& pipelines() override { return *this; }

  gpu::Heaps memory = card_heaps(16 * kGiB);

 private:
  void prepare(const gpu::Dispatches& /*dispatches*/) override {}
  void prepare_ahead(std::span<const gpu::PipelineKey> /*keys*/, const Instruments::Progress& /*progress*/) override {}
  std::vector<CompiledKernel> describe(std::span<const gpu::PipelineKey> keys,
                                       const Instruments::Progress& /*progress*/) const override {
    return std::vector<CompiledKernel>(keys.size());
  }

  DeviceLog& log_;
  DeviceInfo info_;
  FakeQueue queue_;
};

}  // namespace ridge::test
