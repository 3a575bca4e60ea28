// Finds each token's routes, in f32 throughout, because rounding would change which experts are chosen.
//
// A wave computes the logits of kTokens tokens for kRows experts. If the kernel chooses, the workgroup that is last to
// finish some tokens does so for them, which saves a dispatch. For an offloaded layer the host gets the routes and the
// inputs.

#include "backend/hip/kernels/experts/choice.h"

namespace ridge::hip {

using RouterCall = Call<params::Router>;

inline constexpr uint kRouterThreads = params::kRouterSubgroups * kLanes;

DEVICE uint experts_of(const RouterCall& call) { return call.constants.routing.routed + call.constants.routing.shared; }

DEVICE Array<const Float4> source_row(const RouterCall& call, uint token) {
  return array_of<Float4>(call.buffers.sources).from(row_start(call.arguments.source, token) / 4);
}

template <uint kTokens, uint kRows>
DEVICE void compute_logits(const RouterCall& call, uint first_token, uint first_expert) {
  constexpr uint kTogether = kTokens * kRows == 1 ? 16 : 1;
  const uint quads = call.constants.quads, tokens = call.arguments.tokens, experts = experts_of(call);
  const auto router = constants_of<Float4>(call.buffers.router);
  float sums[kTokens][kRows]{}, squares[kTokens]{};
#pragma nounroll
  for (uint first = lane_index(); first < quads; first += kLanes * kTogether) {
    // All loads come first, so that they wait together.
    Float4 inputs[kTogether][kTokens], weights[kTogether][kRows];
    UNROLL(turn, kTogether) {
      const uint quad = min(first + turn * kLanes, quads - 1);
      UNROLL(i, kTokens) inputs[turn][i] = source_row(call, min(first_token + i, tokens - 1))[quad];
      UNROLL(j, kRows) weights[turn][j] = router.from(min(first_expert + j, experts - 1) * quads)[quad];
    }
    keep_order();
    UNROLL(turn, kTogether)
      UNROLL(i, kTokens) {
        const Float4 x = first + turn * kLanes < quads ? inputs[turn][i] : 0;
        squares[i] = dot(x, x, squares[i]);
        UNROLL(j, kRows) sums[i][j] = dot(x, weights[turn][j], sums[i][j]);
      }
  }
  // Each lane stores one of the logits.
  float own = 0;
  UNROLL(i, kTokens) {
    const float mean = wave_sum(squares[i]) / float(quads * 4);
    const float factor = call.constants.norm ? inverse_sqrt(mean + call.arguments.epsilon) : 1;
    UNROLL(j, kRows) {
      const float logit = factor * wave_sum(sums[i][j]);
      if (lane_index() == i * kRows + j) own = logit;
    }
  }
  const uint token = first_token + lane_index() / kRows, expert = first_expert + lane_index() % kRows;
  if (lane_index() >= kTokens * kRows || token >= tokens || expert >= experts) return;
  if (call.constants.biased) own += constants_of<float>(call.buffers.biases)[expert];
  array_of<float>(call.buffers.logits)[token * experts + expert] = own;
}

// If so, this workgroup sees what the others of its tokens have written.
DEVICE bool arrives_last(const RouterCall& call) {
  SHARED bool is_last;
  device_fence();
  barrier();
  if (thread_index() == 0) {
    device_fence();  // for NVIDIA, clang makes the atomic a relaxed one
    uint& arrivals = array_of<uint>(call.buffers.arrivals)[group_y()];
    const bool last =
        __scoped_atomic_fetch_add(&arrivals, 1, __ATOMIC_ACQ_REL, __MEMORY_SCOPE_DEVICE) == call.groups_x - 1;
    if (last) arrivals = 0;
    is_last = last;
  }
  barrier();
  if (!is_last) return false;
  device_fence();
  return true;
}

template <uint kTokens, uint kRows>
DEVICE void route(const RouterCall& call) {
  const params::RoutingConstants& routing = call.constants.routing;
  const bool exports = address_of(call.buffers.host_routes) != 0;
  const uint quads = call.constants.quads;
  const uint first_token = group_y() * kTokens, end_token = min(first_token + kTokens, call.arguments.tokens);
  for (uint token = first_token; exports && token < min(end_token, call.arguments.exported_tokens); ++token) {
#pragma nounroll
    for (uint quad = group_x() * kRouterThreads + thread_index(); quad < quads; quad += call.groups_x * kRouterThreads)
      array_of<Float4>(call.buffers.host_rows)[token * quads + quad] = source_row(call, token)[quad];
  }
  const uint first_expert = (group_x() * params::kRouterSubgroups + wave_index()) * kRows;
  if (first_expert < experts_of(call)) compute_logits<kTokens, kRows>(call, first_token, first_expert);
  if (!call.constants.chooses || !arrives_last(call)) return;

  static_assert(kTokens <= params::kRouterSubgroups);
  const uint token = first_token + wave_index();
  if (token >= end_token) return;
  const auto logits = array_of<const float>(call.buffers.logits).from(token * experts_of(call));
  const uint first_route = token * (routing.chosen + routing.shared);
  weigh_routes(routing, logits, call.buffers.expert_scales, rank_experts(logits, routing.routed, routing.chosen),
               [&](uint index, params::Route found) INLINED {
                 array_of<params::Route>(call.buffers.routes)[first_route + index] = found;
                 if (exports) array_of<params::Route>(call.buffers.host_routes)[first_route + index] = found;
               });
}

KERNEL(kRouterThreads) void route_1x1(RouterCall call) { route<1, 1>(call); }
KERNEL(kRouterThreads) void route_4x4(RouterCall call) { route<4, 4>(call); }

}  // namespace ridge::hip
