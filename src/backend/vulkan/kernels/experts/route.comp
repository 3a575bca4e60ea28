#version 460
// Finds each token's routes, in f32 throughout, because rounding would change which experts are chosen.
//
// A subgroup computes the logits of TOKENS tokens for ROWS experts. If this kernel CHOOSES, the workgroup that is last
// to finish some tokens does so for them, which saves a dispatch. With EXPORTS the host gets the routes and the inputs.

#pragma use_vulkan_memory_model
#extension GL_KHR_shader_subgroup_ballot : require
#include "params/Router.glsl"
#include "common/prelude.glsl"

const uint EXPERTS = ROUTED + SHARED;
const uint TOGETHER = TOKENS * ROWS == 1 && SUBGROUP >= 16 ? 16 : 1;

BUFFER(vec4, sources);
BUFFER(vec4, router);
BUFFER(float, biases);
NONPRIVATE BUFFER(float, logits);
queuefamilycoherent BUFFER(uint, arrivals);
BUFFER(Route, routes);
BUFFER(float, expert_scales);
#if EXPORTS
BUFFER(Route, host_routes);
BUFFER(vec4, host_rows);
#endif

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
      // All loads come first, so that they wait together.
      vec4 weights[ROWS], inputs[TOKENS];
      UNROLL(i, TOKENS) inputs[i] = sources[row_start(source, min(first_token + i, tokens - 1)) / 4 + quad];
      UNROLL(j, ROWS) weights[j] = router[min(first_expert + j, EXPERTS - 1) * QUADS + quad];
      UNROLL(i, TOKENS) {
        vec4 x = inputs[i];
        squares[i] += dot(x, x);
        UNROLL(j, ROWS)
          UNROLL(k, 4) sums[i][j] = fma(x[k], weights[j][k], sums[i][j]);
      }
    }
  }
  // Each lane stores one of the logits.
  float own = 0;
  UNROLL(i, TOKENS) {
    float factor = NORM ? inversesqrt(subgroupAdd(squares[i]) / (QUADS * 4) + epsilon) : 1;
    UNROLL(j, ROWS) {
      uint index = i * ROWS + j;
      float logit = factor * subgroupAdd(sums[i][j]);
      if (gl_SubgroupInvocationID == index % SUBGROUP) own = logit;
      if ((index + 1) % SUBGROUP != 0 && index + 1 != TOKENS * ROWS) continue;
      index = index / SUBGROUP * SUBGROUP + gl_SubgroupInvocationID;
      uvec2 at = uvec2(first_token + index / ROWS, first_expert + index % ROWS);
      if (index < TOKENS * ROWS && at.x < tokens && at.y < EXPERTS)
        logits[at.x * EXPERTS + at.y] = BIASED ? own + biases[at.y] : own;
    }
  }
}

void store_route(uint index, Route route) {
  if (SCALED) route.weight *= expert_scales[route.expert];
  routes[index] = route;
#if EXPORTS
  host_routes[index] = route;
#endif
}

#include "experts/choice.glsl"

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
  if (!CHOOSES) return;

  // One fence on each side; coherent logits would cost one for every access.
  controlBarrier(gl_ScopeWorkgroup, gl_ScopeQueueFamily, gl_StorageSemanticsBuffer,
                 gl_SemanticsAcquireRelease | gl_SemanticsMakeAvailable);
  if (thread_index() == 0) {
    is_last = atomicAdd(arrivals[gl_WorkGroupID.y], 1, gl_ScopeQueueFamily, gl_StorageSemanticsBuffer,
                        gl_SemanticsAcquireRelease) == gl_NumWorkGroups.x - 1;
    if (is_last) arrivals[gl_WorkGroupID.y] = 0;
  }
  controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, gl_StorageSemanticsBuffer | gl_StorageSemanticsShared,
                 gl_SemanticsAcquireRelease);
  if (!is_last) return;
  memoryBarrier(gl_ScopeQueueFamily, gl_StorageSemanticsBuffer, gl_SemanticsAcquire | gl_SemanticsMakeVisible);
  for (uint token = first_token + gl_SubgroupID; token < end_token; token += SUBGROUPS) store_routes(token);
}
