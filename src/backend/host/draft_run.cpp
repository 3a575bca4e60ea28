#include "backend/host/draft_run.h"

#include "graph/drafting.h"

namespace ridge {

// A span that has all its drafts stays at its position, as on a GPU, so that it needs no further page.
std::vector<Candidates> run_drafts(const DraftColumns& columns, Batch batch, const RunPass& run_pass) {
  std::vector<Candidates> results(batch.outputs.size());
  const uint32_t passes = most_drafts(batch);
  for (uint32_t index = 0; index < passes; ++index, batch.pass = Pass::NextDraft) {
    std::vector<Candidates> found = run_pass(batch);
    for (size_t i = 0; i < results.size(); ++i) {
      const Output& output = batch.outputs[i];
      if (index >= output.drafting.count) continue;
      std::vector<Candidate>& best = found[i].best;
      for (Candidate& candidate : best) candidate.token = columns.token_in(candidate.token, output.listed);
      // A head that overflows must cost its drafts, and not the reply.
      const uint32_t token = draw_draft(output, index, best, found[i].log_sum_exp).value_or(batch.tokens[i]);
      results[i].drafts.push_back(token);
      if (index + 1 == output.drafting.count) continue;
      batch.tokens[i] = token;
      ++batch.spans[i].position;
    }
  }
  return results;
}

}  // namespace ridge
