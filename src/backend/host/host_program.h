#pragma once

// The base of the reference and CPU programs.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "backend/host/attention_caches.h"
#include "backend/host/host_memory.h"
#include "backend/host/journal.h"
#include "graph/backend.h"

namespace ridge {

class ThreadPool;

// One op's share of a batch.
struct Step {
  const HostMemory& memory;
  uint32_t op = 0;    // index into Plan::ops
  uint32_t rows = 0;  // tokens in the trunk, outputs in the head
  std::span<const Span> spans;
  std::span<const Output> outputs;
  Pass pass = Pass::Read;
  bool only_appends = false;  // for attention
  CacheView cache;            // likewise
  uint32_t draft = 0;         // which of a block's chain

  size_t logits_row(size_t output) const { return pass == Pass::Pick ? outputs[output].row : output; }
};

// What all programs that run on the host share: memory, the run loop, and the ops that do little.
class HostProgram : public BlockingProgram {
 public:
  HostProgram(const Plan& plan, const Capacity& capacity);

  // The one variant of those.
  static constexpr std::string_view kPlain = "plain";

  std::vector<KernelTime> run_timed(const Batch& batch) final;
  void read(Slice slice, uint32_t first_row, std::span<float> values) final;
  void write(Slice slice, uint32_t first_row, std::span<const float> values) final;
  void copy_slot(uint32_t from, uint32_t to) final { memory_.copy_slot(from, to); }
  void copy_page(uint32_t from, uint32_t to) final { memory_.copy_page(from, to); }
  size_t state_bytes(StatePart part) const final { return memory_.state(part, 0).size(); }
  void read_state(StatePart part, uint32_t index, std::byte* bytes) final;
  void write_state(StatePart part, uint32_t index, const std::byte* bytes) final;
  void poison() override { memory_.poison(); }

 protected:
  virtual void project(const Project& op, const Step& step) = 0;
  virtual void attend(const Attention& op, const Step& step) = 0;
  virtual void delta_net(const DeltaNet& op, const Step& step) = 0;
  virtual void mix_experts(const Mixture& op, const Step& step) = 0;
  virtual void layer_norm(const LayerNorm& op, const Step& step) = 0;
  virtual void activate(const Activate& op, const Step& step) = 0;
  virtual void attend_fully(const FullAttention& op, const Step& step) = 0;
  virtual std::vector<Candidates> pick(const Pick& op, const Step& step) = 0;

  // For the ops that all host programs share.
  virtual ThreadPool& threads() = 0;

  // For run_timed.
  virtual std::string_view variant_of(uint32_t /*op*/) const { return kPlain; }

 private:
  struct Runner;

  std::vector<Candidates> execute(const Batch& batch) final { return run_batch(batch, nullptr); }
  // Both add each op's time to `times`, unless that is null.
  std::vector<Candidates> run_batch(const Batch& batch, std::vector<KernelTime>* times);
  std::vector<Candidates> run_ops(const Batch& batch, std::vector<KernelTime>* times, uint32_t draft = 0);
  void journaled_delta_net(const DeltaNet& op, Step step);
  void embed(const Embed& op, const Step& step, const Batch& batch);
  void gather(const Gather& op, const Step& step);

  const Plan& plan_;
  Capacity capacity_;
  HostMemory memory_;
  Journal journal_;
  AttentionCaches caches_;
};

// Does what an output's adjustments and mask say to its row of logits.
void adjust_logits(const Output& output, std::span<float> logits);

// The order of Candidates::best, with NaN last.
bool ranks_before(const Candidate& a, const Candidate& b);

}  // namespace ridge
