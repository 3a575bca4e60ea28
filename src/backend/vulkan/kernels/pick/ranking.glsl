// What both steps of picking share. A rank is (key, token): the higher key wins, and then the lower token.

#include "common/batch.glsl"
#include "common/reduce.glsl"

const uint ABSENT = 0;  // below every logit's key
const uint NOT_A_NUMBER = 1;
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

shared uvec2 subgroup_leaders[2][SUBGROUPS];

// Calls alternate between two lists, so one barrier is enough.
uvec2 workgroup_leader(uvec2 own, uint call) {
  uvec2 leader = uvec2(subgroupMax(own.x), 0);
  leader.y = subgroupMin(own.x == leader.x ? own.y : 0xFFFFFFFF);
  if (subgroupElect()) subgroup_leaders[call % 2][gl_SubgroupID] = leader;
  barrier();
  UNROLL(i, SUBGROUPS)
    if (beats(subgroup_leaders[call % 2][i], leader)) leader = subgroup_leaders[call % 2][i];
  return leader;
}
