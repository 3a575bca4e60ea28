#include "engine/speculation/proposer.h"

#include "engine/speculation/block_proposer.h"
#include "engine/speculation/head_proposer.h"

namespace ridge {
namespace {

// What the reply's grammar forces. The model may still spell that in other tokens, so it is verified like any draft.
class GrammarProposer final : public Proposer {
 public:
  DraftSource source() const override { return DraftSource::Grammar; }

  Chances survey(const Writer& writer) const override {
    writer.drafter.expect(source(), {writer.forced_tokens ? writer.forced_tokens() : std::vector<uint32_t>()});
    return writer.drafter.chances(source(), writer.drafter.guess(source()).tokens.size());
  }

  std::vector<Guess> propose(std::span<const DraftTask> tasks) override {
    std::vector<Guess> guesses;
    for (const DraftTask& task : tasks) guesses.push_back(task.writer.drafter.guess(source()));
    return guesses;
  }
};

class LookupProposer final : public Proposer {
 public:
  DraftSource source() const override { return DraftSource::Lookup; }

  Chances survey(const Writer& writer) const override {
    return writer.drafter.chances(source(), writer.drafter.has_match() ? kMostDrafts : 0);
  }

  std::vector<Guess> propose(std::span<const DraftTask> tasks) override {
    std::vector<Guess> guesses;
    for (const DraftTask& task : tasks) guesses.push_back({task.writer.drafter.looked_up(task.count)});
    return guesses;
  }
};

}  // namespace

std::vector<std::unique_ptr<Proposer>> make_proposers(Engine& engine) {
  std::vector<std::unique_ptr<Proposer>> proposers;
  if (!engine.plan().block.empty()) proposers.push_back(std::make_unique<BlockProposer>(engine));
  if (!engine.plan().draft.empty()) proposers.push_back(std::make_unique<HeadProposer>(engine));
  proposers.push_back(std::make_unique<GrammarProposer>());
  proposers.push_back(std::make_unique<LookupProposer>());
  return proposers;
}

}  // namespace ridge
