#pragma once

#include <map>

#include "backend/gpu/lowered_plan.h"
#include "backend/vulkan/offload/offloader.h"
#include "backend/vulkan/runtime/commands.h"
#include "backend/vulkan/runtime/memory.h"

namespace ridge::vulkan {

class VulkanProgram final : public BlockingProgram {
 public:
  // The buffers hold their first content, and the preparation has run.
  VulkanProgram(const Device& device, Pipelines& pipelines, std::unique_ptr<LoweredPlan> lowered, Buffers buffers);

  std::vector<KernelTime> run_timed(const Batch& batch) override;
  void read(Slice slice, uint32_t first_row, std::span<float> values) override;
  void write(Slice slice, uint32_t first_row, std::span<const float> values) override;
  void copy_slot(uint32_t from, uint32_t to) override;
  void copy_page(uint32_t from, uint32_t to) override;
  size_t state_bytes(StatePart part) const override;
  void read_state(StatePart part, uint32_t index, std::byte* bytes) override;
  void write_state(StatePart part, uint32_t index, const std::byte* bytes) override;
  std::optional<OffloadReport> offload() const override;
  void poison() override;

 private:
  template <class Item>
  std::span<Item> mapped(BufferId buffer) const {
    return buffers_[buffer]->mapped<Item>();
  }

  std::vector<Candidates> execute(const Batch& batch) override;
  BatchShape describe(const Batch& batch);
  void describe(std::span<const Output> outputs);
  std::vector<Segment> record(const Dispatches& dispatches, bool timed);
  void play(std::span<const Segment> segments, const BatchShape& shape);
  std::vector<Candidates> replay(const BatchShape& shape, std::span<const Output> outputs);
  std::vector<VkBufferCopy> rows_to_packed(Slice slice, uint32_t first_row, size_t values) const;

  // One buffer's share of each page or slot.
  struct StatePiece {
    const Buffer& buffer;
    uint64_t bytes;
  };
  std::vector<StatePiece> state_pieces(StatePart part) const;
  std::byte* state_staging();
  void copy_state(StatePart part, uint32_t from, uint32_t to);
  void empty_working_sets(Commands& commands) const;

  const Device& device_;
  Pipelines& pipelines_;
  std::unique_ptr<LoweredPlan> lowered_;
  const Context& context_;
  Buffers buffers_;
  std::unique_ptr<Buffer> state_staging_;  // made on first use
  std::unique_ptr<Offloader> offloader_;
  std::map<BatchShape, std::vector<Segment>> recordings_;
  // The last timed batch, which a measurement repeats.
  BatchShape timed_shape_;
  std::vector<Segment> timed_segments_;
  std::vector<KernelTime> timed_kernels_;
};

}  // namespace ridge::vulkan
