// Draws a draft from candidates, as graph/drafting.h does. To be included after common/batch.glsl.

uint scrambled(uint bits) {
  bits = (bits ^ bits >> 16) * 0x85EBCA6Bu;
  bits = (bits ^ bits >> 13) * 0xC2B2AE35u;
  return bits ^ bits >> 16;
}

float noise_of(Drafting rule, uint index, uint token) {
  uvec3 parts = uvec3(rule.seed_low, rule.position + index, rule.seed_high);
  uint bits = token;
  UNROLL(i, 3) bits = scrambled(bits + 0x9E3779B9u) ^ parts[i];
  float u = (float(scrambled(bits)) + 0.5) / 4294967296.0;
  // A GPU's logarithm is too coarse near 1.
  return u < 1.0 / 64 ? u * (1 + u * (0.5 + u / 3)) : -log(max(1 - u, 1e-10));
}

bool is_finite(float value) { return (floatBitsToUint(value) & 0x7FFFFFFFu) < 0x7F800000u; }

shared Candidate runners[MAX_CANDIDATES];
shared float finishing_times[MAX_CANDIDATES];

// Draft number `index` of the output, or `otherwise` if log_sum_exp is not finite. Every thread must call it, and all
// get the result. Each of the first `count` threads brings a candidate, in any order.
uint draw_draft(Output wanted, uint index, uint count, Candidate own, float log_sum_exp, uint otherwise) {
  const float never = 3e38;
  Drafting rule = wanted.drafting;
  barrier();
  if (thread_index() < count) runners[thread_index()] = own;
  barrier();

  if (thread_index() < count) {
    float top = own.logit;
    for (uint i = 0; i < count; ++i) top = max(top, runners[i].logit);
    float all = 0;
    float before = 0;
    for (uint i = 0; i < count; ++i) {
      Candidate other = runners[i];
      float weight = exp((other.logit - top) * wanted.inverse_temperature);
      all += weight;
      if (other.logit > own.logit || (other.logit == own.logit && other.token < own.token)) before += weight;
    }
    if (rule.open_ended != 0) all = max(all, exp(log_sum_exp - top * wanted.inverse_temperature));
    float weight = exp((own.logit - top) * wanted.inverse_temperature);
    bool kept = before == 0 || (before < rule.top_p * all && weight >= max(rule.min_p, 1e-30));
    finishing_times[thread_index()] = kept ? noise_of(rule, index, own.token) / weight : never;
  }
  barrier();

  uint winner = 0;
  for (uint i = 1; i < count; ++i)
    if (finishing_times[i] < finishing_times[winner]) winner = i;
  return is_finite(log_sum_exp) ? runners[winner].token : otherwise;
}
