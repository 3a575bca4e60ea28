#include "engine/speculation/head_proposer.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace ridge {
namespace {

// A head that overflows must cost its drafts, and not the reply.
uint32_t drafted_token(const Candidates& found, const Writer& writer) {
  return std::isfinite(found.log_sum_exp) ? writer.drafter.token_in(found.best[0].token) : writer.token;
}

}  // namespace

std::vector<Guess> HeadProposer::propose(std::span<const DraftTask> tasks) {
  // The longest first, so that each keeps its row as others end.
  std::vector<size_t> drafting(tasks.size());
  std::iota(drafting.begin(), drafting.end(), 0);
  std::ranges::stable_sort(drafting, std::greater(), [&](size_t i) { return tasks[i].count; });

  std::vector<Guess> guesses(tasks.size());
  for (uint32_t done = 0; !drafting.empty();) {
    std::vector<Feed> feeds;
    for (const size_t i : drafting) {
      const Writer& writer = tasks[i].writer;
      const uint32_t& last = done == 0 ? writer.token : guesses[i].tokens.back();
      feeds.push_back({writer.sequence, {&last, 1}, {{.listed = writer.drafter.listed()}}});
    }
    const std::vector<Candidates> found = engine_.step(feeds, done == 0 ? Pass::FirstDraft : Pass::NextDraft);
    for (size_t row = 0; row < drafting.size(); ++row) {
      guesses[drafting[row]].tokens.push_back(drafted_token(found[row], tasks[drafting[row]].writer));
    }
    for (++done; !drafting.empty() && tasks[drafting.back()].count == done; drafting.pop_back()) {
      Engine::take_back(tasks[drafting.back()].writer.sequence, done);
    }
  }
  return guesses;
}

}  // namespace ridge
