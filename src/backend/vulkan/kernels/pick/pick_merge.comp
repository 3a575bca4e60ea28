#version 460
// Merges the parts' sorted lists and sums for one output. A thread follows one part.

#include "params/PickMerge.glsl"
#include "common/prelude.glsl"
#include "pick/ranking.glsl"

BUFFER(Candidates, results);

shared uvec2 winners[MAX_CANDIDATES];

void main() {
  Output wanted = outputs[gl_WorkGroupID.x];
  bool busy = thread_index() < parts;
  uint part = gl_WorkGroupID.x * parts + thread_index();
  uvec2 none = uvec2(ABSENT, 0xFFFFFFFF);

  vec2 mass = busy ? masses[part] : vec2(LOWEST, 0);
  uvec2 own = busy ? leaders[part * MAX_CANDIDATES] : none;
  uvec2 next = busy && wanted.candidates > 1 ? leaders[part * MAX_CANDIDATES + 1] : none;
  float peak = workgroup_max(mass.x);
  float sum = workgroup_sum(mass.y * exp((mass.x - peak) * wanted.inverse_temperature));

  uint unread = 2;
  for (uint place = 0; place < wanted.candidates; ++place) {
    uvec2 leader = workgroup_leader(own, place);
    if (thread_index() == 0) winners[place] = leader;
    if (!busy || own != leader) continue;
    own = next;
    next = unread < wanted.candidates ? leaders[part * MAX_CANDIDATES + unread++] : none;
  }
  barrier();

  if (thread_index() == 0) results[gl_WorkGroupID.x].log_sum_exp = peak * wanted.inverse_temperature + log(sum);
  if (thread_index() < wanted.candidates) {
    uvec2 winner = winners[thread_index()];
    results[gl_WorkGroupID.x].best[thread_index()] = Candidate(winner.y, logit_of(winner.x));
  }
}
