#version 460
// Gives each route a sorted row, next to the others of its expert, and cuts each expert's rows into groups.
// One workgroup. No result depends on the order of experts or rows, so both are as atomic additions fall.

#include "params/SortRoutes.glsl"
#include "common/prelude.glsl"
#include "experts/places.glsl"

const uint TOGETHER = 8;

BUFFER(Route, routes);
BUFFER(uint, places);
BUFFER(float, token_scales);
BUFFER(Group, groups);
BUFFER(uint, row_tokens);
BUFFER(float, row_scales);
BUFFER(uint, route_rows);

shared uint counts[EXPERTS], first_rows[EXPERTS];
shared uint all_rows, all_groups;

void make_groups(uint expert) {
  uint count = counts[expert];
  uint place = PLACE_OF(expert);
  counts[expert] = 0;
  first_rows[expert] = ABSENT;
  if (count == 0 || place == ABSENT) return;
  uint aligned = (count + SORTED_ROW_ALIGNMENT - 1) / SORTED_ROW_ALIGNMENT * SORTED_ROW_ALIGNMENT;
  uint first = first_rows[expert] = COUNT(all_rows, aligned);
  uint group = COUNT(all_groups, (count + group_rows - 1) / group_rows);
  for (uint row = first; row < first + count; row += group_rows)
    groups[group++] = Group(row, min(row + group_rows, first + count), place, expert);
}

void main() {
  uint end = tokens * ROUTES;
  for (uint expert = thread_index(); expert < EXPERTS; expert += THREADS) counts[expert] = 0;
  if (thread_index() == 0) all_rows = all_groups = 0;
  barrier();
  for (uint first = thread_index(); first < end; first += THREADS * TOGETHER) {
    uint experts[TOGETHER];
    UNROLL(i, TOGETHER) experts[i] = routes[min(first + i * THREADS, end - 1)].expert;
    UNROLL(i, TOGETHER)
      if (first + i * THREADS < end) COUNT(counts[experts[i]], 1);
  }
  barrier();
  for (uint expert = thread_index(); expert < EXPERTS; expert += THREADS) make_groups(expert);
  barrier();
  for (uint group = all_groups + thread_index(); group < most_groups; group += THREADS) groups[group].end_row = 0;
  for (uint first = thread_index(); first < end; first += THREADS * TOGETHER) {
    uint experts[TOGETHER];
    float scales[TOGETHER];
    UNROLL(i, TOGETHER) {
      uint route = min(first + i * THREADS, end - 1);
      experts[i] = routes[route].expert;
      scales[i] = token_scales[route / ROUTES];
    }
    UNROLL(i, TOGETHER) {
      uint route = first + i * THREADS;
      if (route >= end) continue;
      uint row = first_rows[experts[i]];
      if (row != ABSENT) {
        row += COUNT(counts[experts[i]], 1);
        row_tokens[row] = route / ROUTES;
        row_scales[row] = scales[i];
      }
      route_rows[route] = row;
    }
  }
}
