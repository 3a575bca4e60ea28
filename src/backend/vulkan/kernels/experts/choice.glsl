// Chooses a token's experts from its logits, within one subgroup. The including shader declares
// `logits` and store_route(index, route).

const uint TURNS = (ROUTED + SUBGROUP - 1) / SUBGROUP;

// Each lane has consecutive experts, so the first lane with the best key has the first such expert. Keys are ordered as
// their logits, and are 0 only once taken. NaN has a key too, so that a route is always a real expert.
uint keys[TURNS];

uint key_of(float logit) {
  uint bits = floatBitsToUint(logit);
  return max((bits & 0x7FFFFFFF) == 0 ? 0x80000000 : int(bits) < 0 ? ~bits : bits | 0x80000000, 1);
}

float logit_of(uint key) { return uintBitsToFloat(int(key) < 0 ? key & 0x7FFFFFFF : ~key); }

float logit_at(uint token, uint expert) { return logits[token * (ROUTED + SHARED) + expert]; }

void load_keys(uint token) {
  UNROLL(i, TURNS) {
    uint expert = gl_SubgroupInvocationID * TURNS + i;
    keys[i] = expert < ROUTED ? key_of(logit_at(token, min(expert, ROUTED - 1))) : 0;
  }
}

uint take_best(out uint key) {
  uint best = 0, turn = 0;
  UNROLL(i, TURNS) best = max(best, keys[i]);
  key = subgroupMax(best);
  UNROLL(i, TURNS) turn = keys[TURNS - 1 - i] == best ? TURNS - 1 - i : turn;
  uint winner = subgroupBallotFindLSB(subgroupBallot(best == key));
  UNROLL(i, TURNS) keys[i] = gl_SubgroupInvocationID == winner && i == turn ? 0 : keys[i];
  return winner * TURNS + subgroupShuffle(turn, winner);
}

uint expert_of_route(uint token, uint route) {
  if (route >= CHOSEN) return ROUTED + route - CHOSEN;
  load_keys(token);
  uint key, expert;
  for (uint rank = 0; rank <= route; ++rank) expert = take_best(key);
  return expert;
}

// Lane r % SUBGROUP keeps the route of rank r.
void store_routes(uint token) {
  const uint KEPT = (CHOSEN + SUBGROUP - 1) / SUBGROUP;
  uint lane = gl_SubgroupInvocationID;
  uint first = token * (CHOSEN + SHARED);
  load_keys(token);
  for (uint i = lane; i < SHARED; i += SUBGROUP)
    store_route(first + CHOSEN + i, Route(ROUTED + i, sigmoid(logit_at(token, ROUTED + i))));

  Route kept[KEPT];
  float peak = 0, sum = 0;
  UNROLL(rank, CHOSEN) {
    uint key;
    uint expert = take_best(key);
    if (rank == 0) peak = logit_of(key);
    float weight = exp(logit_of(key) - peak);
    sum += weight;
    if (lane == rank % SUBGROUP) kept[rank / SUBGROUP] = Route(expert, weight);
  }
  if (!RENORMALISED) {
    float rest = 0;
    UNROLL(i, TURNS) rest += keys[i] == 0 ? 0 : exp(logit_of(keys[i]) - peak);
    sum += subgroupAdd(rest);
  }
  UNROLL(i, KEPT)
    if (i * SUBGROUP + lane < CHOSEN)
      store_route(first + i * SUBGROUP + lane, Route(kept[i].expert, kept[i].weight / sum));
}
