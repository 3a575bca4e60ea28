#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/gpu/dispatch.h"
#include "backend/vulkan/runtime/buffer.h"
#include "backend/vulkan/runtime/pipelines.h"

namespace ridge::vulkan {

// Work that is recorded once and can then run any number of times. It sees the results of all earlier work.
class Commands {
 public:
  explicit Commands(const Device& device);
  ~Commands();
  Commands(const Commands&) = delete;
  Commands& operator=(const Commands&) = delete;

  // Puts a barrier wherever a dispatch depends on another, or, if `timed`, between all. The device's pacer cuts
  // them into submissions. A recording has one such list.
  void dispatch(const Dispatches& dispatches, Pipelines& pipelines, std::span<const std::shared_ptr<Buffer>> buffers,
                bool timed = false);

  // The transfers of one recording must not depend on one another.
  void copy(const Buffer& from, const Buffer& to, std::span<const VkBufferCopy> regions);
  void fill(const Buffer& buffer, uint32_t word);

  // Ends the recording, if it is still open, and returns its jobs.
  std::span<const VkCommandBuffer> finish();

  // Ends the recording, runs it and waits.
  void run();

  // Lets the pacer learn from the last run. True if the dispatches should be recorded again, to be cut differently.
  bool review() const;

  // Of each timed dispatch in the last run.
  std::vector<double> seconds() const;

 private:
  void begin_job();
  void end_job();
  void barrier(VkPipelineStageFlags from, VkPipelineStageFlags to);
  void start_timing(uint32_t pieces);
  std::vector<double> piece_seconds() const;
  void record(const Piece& piece, const Pipelines& pipelines, std::span<const std::shared_ptr<Buffer>> buffers);

  const Device& device_;
  const Api& api_;
  std::vector<VkCommandBuffer> jobs_;
  Dispatches dispatches_;
  std::vector<Piece> pieces_;
  double waited_seconds_ = 0;
  bool recording_ = true;
  bool computes_ = false;
  VkQueryPool timestamps_ = VK_NULL_HANDLE;
  uint32_t timestamp_count_ = 0;
};

}  // namespace ridge::vulkan
