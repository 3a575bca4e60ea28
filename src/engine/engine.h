#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/sequence.h"
#include "graph/backend.h"

namespace ridge {

// One sequence's share of a step.
struct Feed {
  Sequence& sequence;
  std::span<const uint32_t> tokens;
  std::vector<Output> outputs;  // their rows count from the first of these tokens
};

// A loaded plan and the sequences that run on it. The back end and the plan must outlive it.
class Engine {
 public:
  Engine(Backend& backend, const Plan& plan, const LoadOptions& options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  const Plan& plan() const { return plan_; }
  const Capacity& capacity() const { return capacity_; }
  uint32_t vocabulary_size() const { return logits_.width; }
  bool recurrent() const { return store_.recurrent; }
  uint32_t free_pages() const { return store_.pages.available(); }
  uint32_t free_slots() const { return store_.slots.available(); }

  std::optional<OffloadReport> offload() const { return program_->offload(); }

  Sequence new_sequence() { return Sequence(store_); }
  StateStore& store() { return store_; }

  // Appends each feed to its own sequence, in one batch, and returns the candidates of all outputs in order.
  // A step that does not fit the capacity throws and changes nothing.
  std::vector<Candidates> step(std::span<const Feed> feeds, Pass pass = Pass::Read);
  std::vector<Candidates> step(const Feed& feed) { return step({&feed, 1}); }

  // Must follow a step of Pass::Verify, with its feeds: each sequence keeps so many of their tokens, and at least one.
  void keep(std::span<const Feed> feeds, std::span<const uint32_t> counts);

  // Must follow drafting: drops the tokens that only the draft head has read.
  static void take_back(Sequence& sequence, uint32_t count) { sequence.shorten(sequence.length() - count); }

  // Picks anew from the logits of one of the last step's outputs, which had no adjustments and no mask.
  Candidates pick_again(uint32_t index, Output output);

  // As step, but one kernel at a time.
  std::vector<KernelTime> step_timed(const Feed& feed);

  // Replaces the last step's outputs with others, whose rows count through all of its feeds.
  std::vector<Candidates> select(std::span<const Output> outputs) {
    return program_->run({.outputs = {outputs.begin(), outputs.end()}, .pass = Pass::Head});
  }

  // The adjusted logits of the last outputs from `first_output` on, in whole rows.
  void read_logits(uint32_t first_output, std::span<float> values) { program_->read(logits_, first_output, values); }

 private:
  void check(const Output& output, size_t rows) const;
  void check(const Feed& feed) const;
  void check(std::span<const Feed> feeds) const;
  const Batch& assemble(std::span<const Feed> feeds, Pass pass);

  const Plan& plan_;
  Slice logits_;
  Capacity capacity_;
  std::unique_ptr<Program> program_;
  StateStore store_;
  Batch batch_;  // kept for its allocations
};

}  // namespace ridge
