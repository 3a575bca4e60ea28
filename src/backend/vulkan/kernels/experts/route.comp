#version 460
// Finds each token's routes, in f32 throughout, because rounding would change which experts are chosen.
//
// A subgroup computes the logits of TOKENS tokens for ROWS experts. The workgroup that is last to finish some tokens
// also chooses for them, which saves a dispatch. With EXPORTS it also hands their inputs to the host.

#pragma use_vulkan_memory_model
#include "common/prelude.glsl"
#include "experts/routes.glsl"

layout(constant_id = 2) const uint QUADS = 64;  // of a row
layout(constant_id = 3) const uint ROUTED = 256;
layout(constant_id = 4) const uint SHARED = 1;
layout(constant_id = 5) const uint CHOSEN = 8;
layout(constant_id = 6) const uint TOKENS = 1;
layout(constant_id = 7) const uint ROWS = 1;
layout(constant_id = 8) const bool RENORMALISED = true;
const uint EXPERTS = ROUTED + SHARED;
const uint TURNS = (ROUTED + SUBGROUP - 1) / SUBGROUP;
const uint TOGETHER = TOKENS * ROWS <= 4 ? 8 : 1;

layout(binding = 0) readonly buffer Sources { vec4 sources[]; };
layout(binding = 1) readonly buffer Router { vec4 router[]; };  // times the norm's weights
layout(binding = 2) queuefamilycoherent buffer Logits { float logits[]; };
layout(binding = 3) queuefamilycoherent buffer Arrivals { uint arrivals[]; };  // zeros between dispatches
layout(binding = 4) writeonly buffer Routes { Route routes[]; };
#if EXPORTS
layout(binding = 5) writeonly buffer HostRoutes { Route host_routes[]; };
layout(binding = 6) writeonly buffer HostRows { vec4 host_rows[]; };
#endif

layout(push_constant) uniform Arguments {
  View source;
  uint tokens;
  float epsilon;
  uint exported_tokens;
};

shared bool is_last;

void compute_logits(uint first_token, uint first_expert) {
  float sums[TOKENS][ROWS], squares[TOKENS];
  UNROLL(i, TOKENS) {
    squares[i] = 0;
    UNROLL(j, ROWS) sums[i][j] = 0;
  }
  [[dont_unroll]] for (uint first = gl_SubgroupInvocationID; first < QUADS; first += SUBGROUP * TOGETHER) {
    UNROLL(turn, TOGETHER) {
      uint quad = first + turn * SUBGROUP;
      if (QUADS % (SUBGROUP * TOGETHER) != 0 && quad >= QUADS) continue;
      vec4 weights[ROWS];
      UNROLL(j, ROWS) weights[j] = router[min(first_expert + j, EXPERTS - 1) * QUADS + quad];
      UNROLL(i, TOKENS) {
        vec4 x = sources[row_start(source, min(first_token + i, tokens - 1)) / 4 + quad];
        squares[i] += dot(x, x);
        UNROLL(j, ROWS)
          UNROLL(k, 4) sums[i][j] = fma(x[k], weights[j][k], sums[i][j]);
      }
    }
  }
  UNROLL(i, TOKENS) {
    float factor = inversesqrt(subgroupAdd(squares[i]) / (QUADS * 4) + epsilon);
    UNROLL(j, ROWS) {
      float logit = factor * subgroupAdd(sums[i][j]);
      if (subgroupElect() && first_token + i < tokens && first_expert + j < EXPERTS)
        logits[(first_token + i) * EXPERTS + first_expert + j] = logit;
    }
  }
}

// Keys are ordered as their logits, and are never 0. NaN has a key too, so that a route is always a real expert.
uint key_of(float logit) {
  uint bits = floatBitsToUint(logit);
  return max((bits & 0x7FFFFFFF) == 0 ? 0x80000000 : int(bits) < 0 ? ~bits : bits | 0x80000000, 1);
}

float logit_of(uint key) { return uintBitsToFloat(int(key) < 0 ? key & 0x7FFFFFFF : ~key); }

void store(uint token, uint rank, Route route) {
  routes[token * (CHOSEN + SHARED) + rank] = route;
#if EXPORTS
  host_routes[token * (CHOSEN + SHARED) + rank] = route;
#endif
}

// By one subgroup. Lane r % SUBGROUP keeps the route of rank r.
void choose(uint token) {
  uint lane = gl_SubgroupInvocationID;
  uint keys[TURNS];
  UNROLL(i, TURNS) keys[i] = i * SUBGROUP + lane < ROUTED ? key_of(logits[token * EXPERTS + i * SUBGROUP + lane]) : 0;
  for (uint i = lane; i < SHARED; i += SUBGROUP)
    store(token, CHOSEN + i, Route(ROUTED + i, sigmoid(logits[token * EXPERTS + ROUTED + i])));

  const uint KEPT = (CHOSEN + SUBGROUP - 1) / SUBGROUP;
  Route kept[KEPT];
  float peak = 0, sum = 0;
  for (uint rank = 0; rank < CHOSEN; ++rank) {
    uint best = 0, expert = 0;
    UNROLL(i, TURNS) {
      expert = keys[i] > best ? i * SUBGROUP + lane : expert;
      best = max(best, keys[i]);
    }
    uint top = subgroupMax(best);
    expert = subgroupMin(best == top ? expert : ROUTED);
    UNROLL(i, TURNS) keys[i] = i * SUBGROUP + lane == expert ? 0 : keys[i];
    if (rank == 0) peak = logit_of(top);
    float weight = exp(logit_of(top) - peak);
    sum += weight;
    UNROLL(i, KEPT)
      if (i * SUBGROUP + lane == rank) kept[i] = Route(expert, weight);
  }
  if (!RENORMALISED) {
    float rest = 0;
    UNROLL(i, TURNS) rest += keys[i] == 0 ? 0 : exp(logit_of(keys[i]) - peak);
    sum += subgroupAdd(rest);
  }
  UNROLL(i, KEPT)
    if (i * SUBGROUP + lane < CHOSEN) store(token, i * SUBGROUP + lane, Route(kept[i].expert, kept[i].weight / sum));
}

void main() {
  uint first_token = gl_WorkGroupID.y * TOKENS;
  uint end_token = min(first_token + TOKENS, tokens);
#if EXPORTS
  for (uint token = first_token; token < min(end_token, exported_tokens); ++token) {
    for (uint quad = gl_GlobalInvocationID.x; quad < QUADS; quad += gl_NumWorkGroups.x * THREADS)
      host_rows[token * QUADS + quad] = sources[row_start(source, token) / 4 + quad];
  }
#endif
  uint first_expert = (gl_WorkGroupID.x * SUBGROUPS + gl_SubgroupID) * ROWS;
  if (first_expert < EXPERTS) compute_logits(first_token, first_expert);

  const int BOTH = gl_StorageSemanticsBuffer | gl_StorageSemanticsShared;
  controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, BOTH, gl_SemanticsAcquireRelease);
  if (thread_index() == 0) {
    is_last = atomicAdd(arrivals[gl_WorkGroupID.y], 1, gl_ScopeQueueFamily, gl_StorageSemanticsBuffer,
                        gl_SemanticsAcquireRelease) == gl_NumWorkGroups.x - 1;
    if (is_last) arrivals[gl_WorkGroupID.y] = 0;
  }
  controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, BOTH, gl_SemanticsAcquireRelease);
  if (!is_last) return;
  for (uint token = first_token + gl_SubgroupID; token < end_token; token += SUBGROUPS) choose(token);
}
