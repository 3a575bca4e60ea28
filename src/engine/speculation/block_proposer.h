#pragma once

// Drafts from a block drafter, which guesses them all in one pass.

#include "engine/speculation/proposer.h"

namespace ridge {

class BlockProposer final : public Proposer {
 public:
  explicit BlockProposer(Engine& engine) : engine_(engine), block_(engine.plan().block) {}

  DraftSource source() const override { return DraftSource::Block; }
  Chances survey(const Writer& writer) const override { return writer.drafter.chances(source(), block_.most_drafts()); }
  uint32_t passes(uint32_t count) const override { return count > 0 ? 1 : 0; }
  std::vector<Guess> propose(std::span<const DraftTask> tasks) override;

 private:
  std::vector<uint32_t> block_lengths(std::span<const DraftTask> tasks) const;

  Engine& engine_;
  const BlockDraft& block_;
};

}  // namespace ridge
