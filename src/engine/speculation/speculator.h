#pragma once

// One decode step for several replies: drafting, the model's pass, and drawing the tokens.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/engine.h"
#include "engine/sampler.h"
#include "engine/speculation/grouping.h"
#include "engine/speculation/policy.h"

namespace ridge {

// Decodes, several tokens a pass where it can. Tokens are drawn from the model's logits exactly as without drafts, and
// a draft only saves the next pass when it equals the token drawn. So no draft can change the distribution.
class Speculator {
 public:
  Speculator(Engine& engine, Speculation settings);
  Speculator(const Speculator&) = delete;
  Speculator& operator=(const Speculator&) = delete;

  Engine& engine() { return engine_; }
  Drafter new_drafter() { return {odds_, engine_.plan().draft.columns}; }

  // The most pages that a step may take for the sequence. With fewer to spare, it drafts less.
  uint32_t pages_wanted(const Sequence& sequence) const { return sequence.pages_needed(1 + room_in_context(sequence)); }

  // Draws at least one token for each, or postpones it. Afterwards each sequence has read its writer's token, and all
  // but the last of those drawn. `meanwhile` is called while the device runs the model, and must not use the engine.
  // With several stages, it may go on for so many seconds, with groups of the writers on different stages.
  void step(std::span<const Writer> writers, const std::function<void()>& meanwhile = {}, double seconds = 0);

  // Plain passes of a group for each stage, until `goes_on` says no or a writer has no next token. It takes several
  // stages and several writers. Returns how many tokens it has drawn or postponed.
  uint64_t step_in_groups(std::span<const Writer> writers, const std::function<void()>& meanwhile,
                          const std::function<bool()>& goes_on);

  const DraftCounts& counts() const { return counts_; }

 private:
  // A writer's rows of the model's pass: that of its token, and one for each draft.
  struct Share {
    const Writer& writer;
    DraftOrder order;
    uint32_t first_output = 0;
    std::vector<uint32_t> tokens;
    std::optional<Output> asked;  // of the first row, once it is known

    Output plain_output(uint32_t row) const;
    std::vector<Output> outputs() const;
  };

  struct Group;

  static std::vector<Output> ask_late(std::span<Share> shares);
  uint32_t room_in_context(const Sequence& sequence) const;
  std::vector<Prospects> survey(std::span<const Writer> writers) const;
  std::vector<DraftOrder> draft(std::span<const Writer> writers);
  std::vector<Guess> propose(Proposer& proposer, std::span<const DraftTask> tasks);
  void try_idle(Proposer& proposer, std::span<const Writer> writers, std::span<const Prospects> prospects);
  uint64_t step_together(std::span<const Writer> writers, const std::function<void()>& meanwhile);
  void send_ahead(Group& group);
  void draw_group(Group& group, const std::function<void()>& meanwhile);
  uint64_t run_pass(std::span<const Writer> writers, std::span<const DraftOrder> orders,
                    const std::function<void()>& meanwhile);
  uint32_t draw_tokens(const Share& share, Engine::Submission& submission, std::span<const Candidates> found);
  void count_pass(const Share& share, uint32_t kept, double seconds);
  void count(Drafter& drafter, const DraftCounts& more);

  Engine& engine_;
  Speculation settings_;
  std::vector<std::unique_ptr<Proposer>> proposers_;
  Odds odds_;
  Costs costs_;
  Grouping grouping_;
  BySource<double> trial_allowances_;  // seconds
  DraftCounts counts_;                 // of all replies
};

}  // namespace ridge
