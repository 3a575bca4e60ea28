#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "engine/engine.h"
#include "engine/sampler.h"
#include "engine/speculation/policy.h"

namespace ridge {

// One reply's share of a decoding step.
struct Writer {
  Sequence& sequence;
  Drafter& drafter;
  uint32_t token = 0;  // drawn, but not yet read
  Output output;       // what to ask of the device after it

  // Draws the reply's next token. It returns nothing unless that token alone is to be read next.
  std::function<std::optional<uint32_t>(const Candidates&, const Sampler::ReadLogits&)> draw;
  // As `output`, after the token just drawn. Nothing ends the reply's share.
  std::function<std::optional<Output>()> request;
};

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

  // Draws at least one token for each. Afterwards each sequence has read all but the last that was drawn.
  void step(std::span<const Writer> writers);

  // The draft head's guesses for the tokens after each writer's, into its drafter.
  void draft_with_head(std::span<const Writer> writers, std::span<const DraftOrder> orders);

  const DraftCounts& counts() const { return counts_; }

 private:
  uint32_t room_in_context(const Sequence& sequence) const;
  std::vector<DraftOrder> choose_orders(std::span<const Writer> writers);
  void probe_head(std::span<const Writer> writers);
  static std::optional<uint32_t> drafted_token(const Candidates& found, const Drafter& drafter);
  void run_pass(std::span<const Writer> writers, std::span<const DraftOrder> orders, uint32_t drafts);
  uint32_t draw_tokens(const Writer& writer, DraftOrder order, uint32_t first, std::span<const Candidates> found);
  void count(Drafter& drafter, const DraftCounts& more);

  Engine& engine_;
  Speculation settings_;
  bool has_head_;
  Odds odds_;
  Costs costs_;
  double probe_allowance_ = 0;  // seconds
  DraftCounts counts_;          // of all replies
};

}  // namespace ridge
