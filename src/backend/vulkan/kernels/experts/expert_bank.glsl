// One expert as a bank. `both` has the routed experts' type as its first segment and, if theirs differs, the shared
// experts' as its second, each with its offset within an expert.
Bank expert_bank(Bank both, uint place, bool is_shared) {
  UNROLL(i, 2) both.first_word[i] += place;
  both.first_tile[1] = is_shared ? 0 : both.tiles;
  return both;
}
