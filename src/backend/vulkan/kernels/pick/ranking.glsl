// What both steps of picking share. A rank is (key, token): the higher key wins, and then the lower token.
// The including shader declares OWN, the number of ranks that each thread brings.

#include "common/reduce.glsl"

const uint ABSENT = 0;  // below every logit's key
const uint NOT_A_NUMBER = 1;
const uvec2 NOBODY = uvec2(ABSENT, 0xFFFFFFFF);
const float LOWEST = -3e38;

BUFFER(Output, outputs);
BUFFER(uvec2, leaders);
BUFFER(vec2, masses);

// An integer that sorts as the logit does.
uint key_of(float logit) {
  uint bits = floatBitsToUint(logit);
  uint magnitude = bits & 0x7FFFFFFF;
  if (magnitude > 0x7F800000) return NOT_A_NUMBER;
  return bits == magnitude || magnitude == 0 ? magnitude | 0x80000000 : ~bits;
}

float logit_of(uint key) { return uintBitsToFloat(key >= 0x80000000 ? key & 0x7FFFFFFF : ~key); }

bool beats(uvec2 a, uvec2 b) { return a.x > b.x || (a.x == b.x && a.y < b.y); }

// [output][place][part], so that the merge reads neighbouring parts together.
uint leader_index(uint output_number, uint place, uint part, uint parts) {
  return (output_number * MAX_CANDIDATES + place) * parts + part;
}

uvec2 own_ranks[OWN];

shared uvec2 contenders[MAX_CANDIDATES * OWN];
shared uint contender_count;
shared uvec2 bar;
shared uvec2 winners[MAX_CANDIDATES];

uint place_among(uint count, uvec2 rank) {
  uint place = 0;
  for (uint i = 0; i < count; ++i) place += uint(beats(contenders[i], rank));
  return place;
}

uint enter_subgroup_leaders(uvec2 best) {
  uvec2 leader = uvec2(subgroupMax(best.x), 0);
  leader.y = subgroupMin(best.x == leader.x ? best.y : NOBODY.y);
  if (subgroupElect()) contenders[gl_SubgroupID] = leader;
  barrier();
  return SUBGROUPS;
}

// The bar is the best rank of the thread that comes in the last wanted place. So at least that many ranks reach it, and
// they belong to no more than that many threads.
uint enter_all_that_reach_the_bar(uvec2 best, uint wanted) {
  contenders[thread_index()] = best;
  if (thread_index() == 0) {
    contender_count = 0;
    bar = NOBODY;
  }
  barrier();
  if (best.x != ABSENT && place_among(THREADS, best) == wanted - 1) bar = best;
  barrier();
  UNROLL(i, OWN)
    if (own_ranks[i].x != ABSENT && !beats(bar, own_ranks[i])) contenders[COUNT(contender_count, 1)] = own_ranks[i];
  barrier();
  return contender_count;
}

// Puts the best of all threads' own_ranks into `winners`, in order. The number of steps does not depend on `wanted`.
void find_winners(uint wanted) {
  uvec2 best = NOBODY;
  UNROLL(i, OWN)
    if (beats(own_ranks[i], best)) best = own_ranks[i];
  if (thread_index() < MAX_CANDIDATES) winners[thread_index()] = NOBODY;
  uint count = wanted == 1 ? enter_subgroup_leaders(best) : enter_all_that_reach_the_bar(best, wanted);
  for (uint i = thread_index(); i < count; i += THREADS) {
    uint place = place_among(count, contenders[i]);
    if (place < wanted && contenders[i].x != ABSENT) winners[place] = contenders[i];
  }
  barrier();
}
