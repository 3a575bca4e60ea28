#include "engine/speculation/head_proposer.h"

#include <utility>

#include "engine/speculation/draft_request.h"

namespace ridge {

std::vector<Guess> HeadProposer::propose(std::span<const DraftTask> tasks) {
  const Draft& head = engine_.plan().draft;
  std::vector<Feed> feeds;
  feeds.reserve(tasks.size());
  for (const auto& [writer, count] : tasks) {
    Output request = draft_request(writer.sampler, count, head.columns, head.logits.width, writer.drafter.listed());
    feeds.push_back({writer.sequence, {&writer.token, 1}, {std::move(request)}});
  }
  std::vector<Guess> guesses;
  guesses.reserve(tasks.size());
  for (Candidates& found : engine_.draft(feeds)) guesses.push_back({.tokens = std::move(found.drafts)});
  return guesses;
}

}  // namespace ridge
