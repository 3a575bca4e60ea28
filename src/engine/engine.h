#pragma once

// Turns sequences and their next tokens into checked batches, and runs them on a program.

#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "engine/sequence.h"
#include "graph/backend.h"

namespace ridge {

// One sequence's share of a step.
struct Feed {
  Sequence& sequence;
  std::span<const uint32_t> tokens;
  std::vector<Output> outputs;  // their rows count from the first of these tokens
  // For each of the sequence's image runs that the tokens reach, those of the rows among them.
  std::vector<std::span<const float>> embeddings;
};

// A loaded plan and the sequences that run on it. The back end and the plan must outlive it.
class Engine {
 public:
  Engine(Backend& backend, const Plan& plan, const LoadOptions& options);
  Engine(std::unique_ptr<Program> program, const Plan& plan, const Capacity& capacity);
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

  class Submission;

  // Appends each feed to its own sequence, and starts them as one batch. The engine and its sequences must then be left
  // alone until the result has been waited for. Feeds that do not fit the capacity throw and change nothing.
  // With `defers_pick`, only the outputs' rows count, and Submission::pick brings the rest.
  Submission submit(std::span<const Feed> feeds, Pass pass = Pass::Read, bool defers_pick = false);

  // For a chunk of prompts that has no outputs, and that another step follows at once. With several stages it returns
  // when the first is free for that step, and the later ones carry on.
  void push(std::span<const Feed> feeds);

  // How many devices a batch passes through.
  uint32_t stages() const;

  // With several stages: as `submit` with a deferred pick, but earlier steps may still be waited for and drawn from,
  // and steps of other sequences may be sent too. They must be picked and waited for in their order.
  Submission send_ahead(std::span<const Feed> feeds);

  // Submits and waits.
  std::vector<Candidates> step(std::span<const Feed> feeds, Pass pass = Pass::Read);
  std::vector<Candidates> step(const Feed& feed) { return step({&feed, 1}); }

  // Has the draft head draw Output::drafting's tokens after each feed's one token, in one submission. Each feed has one
  // output. The sequences stay as they were.
  std::vector<Candidates> draft(std::span<const Feed> feeds);

  // Must follow a `step` that drafts: drops the tokens that only the draft head has read.
  static void take_back(Sequence& sequence, uint32_t count) { sequence.shorten(sequence.length() - count); }

  // Picks from a row that read_logits gave for an output with no adjustments and no mask. It becomes the first output.
  Candidates pick_from(std::span<const float> logits, Output output);

  // As step, but one kernel at a time.
  std::vector<KernelTime> step_timed(const Feed& feed, Pass pass = Pass::Read);

  // Replaces the last step's outputs with others, whose rows count through all of its feeds.
  std::vector<Candidates> select(std::span<const Output> outputs);

  // The adjusted logits of the last outputs from `first_output` on, in whole rows.
  void read_logits(uint32_t first_output, std::span<float> values) { program_->read(logits_, first_output, values); }

 private:
  void check(const Output& output, size_t rows) const;
  void check(const Feed& feed) const;
  void check_images(const Feed& feed) const;
  void check_drafting(const Feed& feed) const;
  void check(std::span<const Feed> feeds) const;
  Batch assemble(std::span<const Feed> feeds, Pass pass);
  void add_images(const Feed& feed, Batch& batch) const;
  Candidates pick_row(uint32_t row, Output output);

  const Plan& plan_;
  Slice logits_;
  Capacity capacity_;
  std::unique_ptr<Program> program_;
  StateStore store_;
  uint64_t results_ = 0;  // how often the activations have been replaced
};

// A step that the device has been given. Its results last until the engine runs something else, after which all of
// these throw.
class Engine::Submission {
 public:
  // Must come before `wait` if the pick was deferred. The outputs are the feeds', in order; their rows are filled in.
  void pick(std::vector<Output> outputs);

  // The candidates of all outputs, in order.
  std::vector<Candidates> wait();

  // Picks anew from the logits of an output that had no adjustments and no mask.
  Candidates pick_again(uint32_t index, Output output);

  // Ends a step of Pass::Verify: each sequence keeps so many of its feed's tokens, and at least one.
  void keep(std::span<const uint32_t> counts);

 private:
  friend class Engine;
  Submission(Engine& engine, Batch batch) : engine_(engine), number_(engine.results_), batch_(std::move(batch)) {}

  void require_latest() const;

  Engine& engine_;
  uint64_t number_;
  bool was_sent_ahead_ = false;
  Batch batch_;
  std::vector<Sequence*> sequences_;  // of the spans
};

}  // namespace ridge
