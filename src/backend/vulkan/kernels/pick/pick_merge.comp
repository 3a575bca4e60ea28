#version 460
// Merges the parts' sorted lists and sums for one output.

#include "params/PickMerge.glsl"
#include "common/prelude.glsl"
#include "common/batch.glsl"

const uint OWN = MAX_CANDIDATES * PICK_PARTS / THREADS;

#include "pick/ranking.glsl"

BUFFER(Candidates, results);

#if DRAWS
#include "pick/drafting.glsl"

BUFFER(float, fixed_tokens);
BUFFER(uint, listed);
BUFFER(Row, rows);
BUFFER(Span, spans);

// As DraftColumns::token_in.
uint token_in(Output wanted, uint column) {
  if (fixed_columns == 0) return column;
  if (column < fixed_columns) return uint(fixed_tokens[column]);
  uint place = column - fixed_columns;
  return place < wanted.listed ? listed[gl_WorkGroupID.x * MAX_LISTED + place] : 0;
}

// Output i has row i and span i. A span that has all its drafts stays where it is, so it needs no further page.
void hand_on_draft(Output wanted, float log_sum_exp) {
  uint own = gl_WorkGroupID.x;
  uvec2 winner = winners[min(thread_index(), wanted.candidates - 1)];
  Candidate candidate = Candidate(token_in(wanted, winner.y), logit_of(winner.x));
  uint token = draw_draft(wanted, draft, wanted.candidates, candidate, log_sum_exp, rows[own].token);
  if (thread_index() != 0 || draft >= wanted.drafting.count) return;
  results[own].drafts[draft] = token;
  if (draft + 1 == wanted.drafting.count) return;
  rows[own].token = token;
  spans[own].position += 1;
}
#endif

void main() {
  Output wanted = outputs[gl_WorkGroupID.x];
  vec2 mass = thread_index() < parts ? masses[gl_WorkGroupID.x * parts + thread_index()] : vec2(LOWEST, 0);
  // Neither one part's leaders nor those of one place share a thread, so few but the winners reach the bar.
  UNROLL(i, OWN) {
    uint place = i * THREADS / PICK_PARTS + thread_index() / PICK_PARTS;
    uint part = (thread_index() + i) % PICK_PARTS;
    bool exists = place < wanted.candidates && part < parts;
    own_ranks[i] = exists ? leaders[leader_index(gl_WorkGroupID.x, place, part, parts)] : NOBODY;
  }
  float peak = workgroup_max(mass.x);
  float sum = workgroup_sum(mass.y * exp((mass.x - peak) * wanted.inverse_temperature));
  find_winners(wanted.candidates);

  float log_sum_exp = peak * wanted.inverse_temperature + log(sum);
#if DRAWS
  hand_on_draft(wanted, log_sum_exp);
#else
  if (thread_index() == 0) results[gl_WorkGroupID.x].log_sum_exp = log_sum_exp;
  if (thread_index() < wanted.candidates) {
    uvec2 winner = winners[thread_index()];
    results[gl_WorkGroupID.x].best[thread_index()] = Candidate(winner.y, logit_of(winner.x));
  }
#endif
}
