#version 460
// For one part of one output's logits: applies the cap, the adjustments and the mask, then finds the best few and the
// sum of exponentials.

#include "params/PickParts.glsl"
#include "common/prelude.glsl"
#include "common/batch.glsl"
#include "pick/ranking.glsl"

const uint MINUS_INFINITY_BITS = 0xFF800000;

BUFFER(Adjustment, adjustments);
workgroupcoherent BUFFER(float, logits);
BUFFER(uint, masks);

bool is_barred(Output wanted, uint token) {
  if (wanted.mask_words == 0) return false;
  uint word = token / 32 < wanted.mask_words ? masks[gl_WorkGroupID.y * ((vocabulary + 31) / 32) + token / 32] : 0;
  return (word >> token % 32 & 1) == 0;
}

void main() {
  Output wanted = outputs[gl_WorkGroupID.y];
  uint row = row_start(source, names_row ? wanted.row : gl_WorkGroupID.y);
  uint first_token = gl_WorkGroupID.x * THREADS * OWN;
  uint part = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;

  if (CAP > 0) {
    float own[OWN];
    UNROLL(i, OWN) own[i] = logits[row + min(first_token + i * THREADS + thread_index(), vocabulary - 1)];
    controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, gl_StorageSemanticsBuffer, gl_SemanticsAcquireRelease);
    UNROLL(i, OWN) {
      uint token = first_token + i * THREADS + thread_index();
      // Unlike tanh and the clamped sigmoid, this keeps NaN on every driver and makes none of its own.
      if (token < vocabulary) logits[row + token] = CAP - 2 * CAP / (1 + exp(own[i] * (2 / CAP)));
    }
    controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, gl_StorageSemanticsBuffer, gl_SemanticsAcquireRelease);
  }
  for (uint i = thread_index(); i < wanted.adjustments; i += THREADS) {
    Adjustment change = adjustments[wanted.first_adjustment + i];
    if (change.token - first_token >= THREADS * OWN) continue;
    float logit = logits[row + change.token];
    logits[row + change.token] = (logit > 0 ? logit / change.penalty : logit * change.penalty) + change.bias;
  }
  controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, gl_StorageSemanticsBuffer, gl_SemanticsAcquireRelease);

  uint keys[OWN];
  float peak = LOWEST;
  UNROLL(i, OWN) {
    uint token = first_token + i * THREADS + thread_index();
    keys[i] = token < vocabulary ? key_of(logits[row + token]) : ABSENT;
  }
  UNROLL(i, OWN) {
    uint token = first_token + i * THREADS + thread_index();
    if (token < vocabulary && is_barred(wanted, token)) {
      logits[row + token] = uintBitsToFloat(MINUS_INFINITY_BITS);
      keys[i] = ~MINUS_INFINITY_BITS;
    }
    if (keys[i] > NOT_A_NUMBER) peak = max(peak, logit_of(keys[i]));
  }
  peak = workgroup_max(peak);
  float mass = 0;
  UNROLL(i, OWN)
    if (keys[i] != ABSENT) mass += exp((logit_of(keys[i]) - peak) * wanted.inverse_temperature);
  mass = workgroup_sum(mass);
  if (thread_index() == 0) masses[part] = vec2(peak, mass);

  UNROLL(i, OWN) own_ranks[i] = uvec2(keys[i], first_token + i * THREADS + thread_index());
  find_winners(wanted.candidates);
  if (thread_index() < wanted.candidates)
    leaders[leader_index(gl_WorkGroupID.y, thread_index(), gl_WorkGroupID.x, gl_NumWorkGroups.x)] =
        winners[thread_index()];
}
