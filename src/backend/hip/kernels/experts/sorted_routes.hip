// Sorts the routes for the tiled products, and adds the experts' results to their tokens.

#include "backend/hip/kernels/experts/places.h"
#include "backend/hip/kernels/project/decode_limits.h"

namespace ridge::hip {

using SortCall = Call<params::SortRoutes>;

inline constexpr uint kRoutesTogether = 8;

struct Tally {
  uint counts[kMostSortedExperts];
  uint first_rows[kMostSortedExperts];
  uint rows;
  uint groups;
};

// Returns what was there before.
DEVICE uint count_up(uint& counter, uint by) {
  return __scoped_atomic_fetch_add(&counter, by, __ATOMIC_RELAXED, __MEMORY_SCOPE_WRKGRP);
}

DEVICE void make_groups(const SortCall& call, Tally& tally, uint expert) {
  const uint count = tally.counts[expert], group_rows = call.arguments.group_rows;
  const uint place = place_of(call.arguments.slots, call.buffers.places, expert);
  tally.counts[expert] = 0;
  tally.first_rows[expert] = params::kAbsent;
  if (count == 0 || place == params::kAbsent) return;
  const uint first = count_up(tally.rows, ceil_div(count, params::kSortedRowAlignment) * params::kSortedRowAlignment);
  tally.first_rows[expert] = first;
  uint group = count_up(tally.groups, ceil_div(count, group_rows));
#pragma nounroll
  for (uint row = first; row < first + count; row += group_rows)
    array_of<params::Group>(call.buffers.groups)[group++] = {row, min(row + group_rows, first + count), place, expert};
}

// Calls visit(route, expert, token, the token's scale) for this thread's routes, whose loads wait together.
template <class Visit>
DEVICE void for_each_route(const SortCall& call, Visit visit) {
  const uint end = call.arguments.tokens * call.constants.routes;
#pragma nounroll
  for (uint first = thread_index(); first < end; first += call.threads * kRoutesTogether) {
    uint experts[kRoutesTogether], tokens[kRoutesTogether];
    float scales[kRoutesTogether];
    UNROLL(i, kRoutesTogether) {
      const uint route = min(first + i * call.threads, end - 1);
      experts[i] = array_of<params::Route>(call.buffers.routes)[route].expert;
      tokens[i] = route / call.constants.routes;
      scales[i] = array_of<float>(call.buffers.token_scales)[tokens[i]];
    }
    UNROLL(i, kRoutesTogether) {
      if (const uint route = first + i * call.threads; route < end) visit(route, experts[i], tokens[i], scales[i]);
    }
  }
}

// Gives each route a sorted row, next to the others of its expert, and cuts each expert's rows into groups.
// One workgroup. No result depends on the order of experts or rows, so both are as atomic additions fall.
KERNEL(512) void sort_routes_any(SortCall call) {
  SHARED Tally tally;
  const uint experts = call.constants.experts;
  for (uint expert = thread_index(); expert < experts; expert += call.threads) tally.counts[expert] = 0;
  if (thread_index() == 0) tally.rows = tally.groups = 0;
  barrier();
  for_each_route(call, [&](uint, uint expert, uint, float) INLINED { count_up(tally.counts[expert], 1); });
  barrier();
  for (uint expert = thread_index(); expert < experts; expert += call.threads) make_groups(call, tally, expert);
  barrier();
  for (uint group = tally.groups + thread_index(); group < call.arguments.most_groups; group += call.threads)
    array_of<params::Group>(call.buffers.groups)[group].end_row = 0;
  for_each_route(call, [&](uint route, uint expert, uint token, float scale) INLINED {
    uint row = tally.first_rows[expert];
    if (row != params::kAbsent) {
      row += count_up(tally.counts[expert], 1);
      array_of<uint>(call.buffers.row_tokens)[row] = token;
      array_of<float>(call.buffers.row_scales)[row] = scale;
    }
    array_of<uint>(call.buffers.route_rows)[route] = row;
  });
}

// Adds to each token the results of its routes, weighted, in the order of their ranks.
KERNEL(128) void combine(Call<params::Combine> call) {
  const auto& [part, result, quads] = call.arguments;
  const uint quad = group_x() * call.threads + thread_index(), count = call.constants.routes;
  if (quad >= quads) return;
  const auto routes = constants_of<params::Route>(call.buffers.routes).from(group_y() * count);
  const auto rows = constants_of<uint>(call.buffers.route_rows).from(group_y() * count);
  Float4 sum = 0;
#pragma nounroll
  for (uint first = 0; first < count; first += kRoutesTogether) {
    Float4 parts[kRoutesTogether];
    bool present[kRoutesTogether];
    UNROLL(i, kRoutesTogether) {
      const uint row = rows[min(first + i, count - 1)];
      present[i] = first + i < count && row != params::kAbsent;
      parts[i] = array_of<Float4>(call.buffers.parts).from(row_start(part, present[i] ? row : 0) / 4)[quad];
    }
    UNROLL(i, kRoutesTogether) {
      const Float4 weighted = routes[min(first + i, count - 1)].weight * parts[i];
      sum += present[i] ? weighted : 0;
    }
  }
  array_of<Float4>(call.buffers.results)[row_start(result, group_y()) / 4 + quad] += sum;
}

// Adds what the CPU's experts gave. The first word says whether it had any, and the sums start on the next cache line.
KERNEL(128) void add_host_sums(Call<params::AddHostSums> call) {
  const auto& [result, quads] = call.arguments;
  const uint quad = group_x() * call.threads + thread_index();
  if (array_of<uint>(call.buffers.host_sums)[0] == 0 || quad >= quads) return;
  const auto sums = array_of<Float4>(call.buffers.host_sums).from(64 / sizeof(Float4));
  array_of<Float4>(call.buffers.results)[row_start(result, group_y()) / 4 + quad] += sums[group_y() * quads + quad];
}

}  // namespace ridge::hip
