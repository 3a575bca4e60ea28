#pragma once

// A small plan made of a model's own ops, on which variants are checked and timed.

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "graph/backend.h"

namespace ridge {

// The indices of a model's ops that are alike in kind and shape, and so share their choices.
using Group = std::vector<uint32_t>;

inline constexpr uint32_t kLargestTrialBatch = 8192;

// Twice the largest Infinity Cache.
inline constexpr uint64_t kUncachedBytes = uint64_t{256} << 20;

// Outputs of a trial's batch. A larger batch does not run the head.
inline constexpr uint32_t kMostTrialOutputs = 64;

// A trial takes only so much of the head's matrix.
inline constexpr uint64_t kMostHeadBytes = uint64_t{96} << 20;

// Ops of one kind from each of several groups, with the model's weights and random inputs. There are enough of them
// that a run does not find its data in a cache.
class Trial {
 public:
  // Attention is timed with `depth` tokens before the middle of a batch.
  Trial(const Plan& model, std::span<const Group> groups, uint32_t depth);

  const Plan& plan() const { return plan_; }
  size_t groups() const { return members_.size(); }

  // Indices into plan().ops.
  const std::vector<uint32_t>& members(size_t group) const { return members_[group]; }

  Capacity capacity(uint32_t rows) const;
  Batch batch(uint32_t rows) const;
  Batch batch_at(uint32_t rows, uint32_t position) const;

  // Row r of an input is row r % period() of what this returns for its width. Each draw has other numbers.
  const std::vector<float>& input_values(uint32_t width, uint32_t draw = 0) const;
  uint32_t period() const { return varied_ ? 251 : 7; }
  void write_inputs(Program& program, uint32_t rows, uint32_t draw = 0) const;

  // Fills the caches and recurrent states.
  void write_state(Program& program, uint32_t rows) const;

  // The mean time of each group's ops; 0 for a group that did not run.
  std::vector<double> group_seconds(std::span<const KernelTime> times) const;

 private:
  Slice input(PlanBuilder& builder, uint32_t width, size_t use);
  Slice gathered_input(PlanBuilder& builder, uint32_t width);
  void add(PlanBuilder& builder, const Op& op, bool in_head);
  void add_sparse_attention(PlanBuilder& builder, SparseAttention op);
  void add_projection(PlanBuilder& builder, Project op, bool in_head);

  uint32_t depth_;
  bool varied_;  // in its input rows; only a projection's time does not depend on their values
  std::vector<uint32_t> pages_;
  std::vector<std::pair<size_t, Slice>> inputs_;
  std::map<uint32_t, Slice> gathered_;  // by width; each is the output of a Gather
  std::vector<std::vector<uint32_t>> members_;
  Plan plan_;
  mutable std::map<std::pair<uint32_t, uint32_t>, std::vector<float>> input_values_;  // by width and draw
};

// What a run of the op reads from memory at that depth.
uint64_t bytes_read(const Op& op, uint32_t depth);

}  // namespace ridge
