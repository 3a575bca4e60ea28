#pragma once

// Drafts from the model's MTP head, which runs once for each, all in one submission.

#include "engine/speculation/proposer.h"

namespace ridge {

class HeadProposer final : public Proposer {
 public:
  explicit HeadProposer(Engine& engine) : engine_(engine) {}

  DraftSource source() const override { return DraftSource::Head; }
  Chances survey(const Writer& writer) const override { return writer.drafter.chances(source(), kMostDrafts); }
  uint32_t passes(uint32_t count) const override { return count; }
  std::vector<Guess> propose(std::span<const DraftTask> tasks) override;

 private:
  Engine& engine_;
};

}  // namespace ridge
