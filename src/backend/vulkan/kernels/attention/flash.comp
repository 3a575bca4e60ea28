#version 460
// Flash attention: ROWS query rows meet one split of their cache head's keys, KEYS at a time, with a running softmax.
// The result is left unnormalised, with its peak and its sum, for attention_output to join with the other splits'.
//
// Keys and values take turns in one staging area, and each travels to registers while the other is multiplied. Scores
// pass through shared memory, because a softmax needs rows and a matrix's layout is the driver's secret.
//
// A split that would keep the GPU too long is run in passes. Each goes on from exactly where the last one stopped.

#include "common/prelude.glsl"
#include "attention/layout.glsl"

layout(constant_id = 7) const uint ROWS = 16;
layout(constant_id = 8) const uint PARTS = 1;  // subgroups that divide the head's values between them
layout(constant_id = 9) const uint SIZE = 16;  // of a matrix instruction
layout(constant_id = 10) const uint WINDOW = 0;
layout(constant_id = 11) const bool ON_COPY = false;

layout(binding = 1) readonly buffer Pages { uint pages[]; };
layout(binding = 2) readonly buffer Queries { uvec4 queries[]; };
layout(binding = 3) readonly buffer Keys { uvec4 keys[]; };
layout(binding = 4) readonly buffer Values { uvec4 values[]; };
layout(binding = 5) buffer Partials { float partials[]; };
layout(binding = 6) buffer Statistics { vec2 statistics[]; };
layout(binding = 7) buffer LaneSums { float lane_sums[]; };

layout(push_constant) uniform Arguments {
  uint query_rows;
  uint table_pages;
  uint splits;
  uint pass;
  uint passes;
};

#include "attention/pages.glsl"
#include "attention/tile.glsl"

#if CODED
#include "attention/stage_codes.glsl"
#else
#include "attention/stage_halves.glsl"
#endif

void main() {
  uint head = gl_WorkGroupID.x % KV_HEADS;
  uint split = gl_WorkGroupID.x / KV_HEADS;
  uint tile = gl_NumWorkGroups.y - 1 - gl_WorkGroupID.y;  // later rows see more keys, so they start first
  Span span = spans[gl_WorkGroupID.z];
  if (tile * ROWS >= span.rows * GROUP) return;

  uint seen = span.position + min(((tile + 1) * ROWS - 1) / GROUP + 1, span.rows);
  uint passed = first_visible(span.position + tile * ROWS / GROUP) / KEYS * KEYS;
  uint split_keys = (seen - passed + splits * KEYS - 1) / (splits * KEYS) * KEYS;
  uint pass_keys = (split_keys + passes * KEYS - 1) / (passes * KEYS) * KEYS;
  uint begin = passed + split * split_keys + pass * pass_keys;
  uint end = min(min(begin + pass_keys, passed + (split + 1) * split_keys), seen);
  uint own_position = span.position + (tile * ROWS + own_row()) / GROUP;

  start((head * query_rows + span.first_row * GROUP + tile * ROWS) * HEAD_WORDS);
  uint first_result = partial_tile(gl_WorkGroupID.z, span, tile, ROWS, head, split, splits) * ROWS;
  if (pass > 0) {
    load_sums(first_result * PADDED);
    peak = statistics[first_result + own_row()].x;
    weight_sum = lane_sums[first_result * ROW_LANES + thread_index()];
  }
  uint run = run_index(page_of(gl_WorkGroupID.z, span, min(begin, seen - 1)), head, begin);
  if (begin < end) fetch_keys(run);

  [[dont_unroll]] for (uint first = begin; first < end; first += KEYS) {
    if (SLABS == 2) {
      stage_keys();
      fetch_keys(run + 1);
      barrier();
      score_keys(0);
      barrier();
    }
    stage_keys();
    fetch_values(run);
    uint next = min(first + KEYS, end - 1);
    uint next_page = page_of(gl_WorkGroupID.z, span, next);
    barrier();
    score_keys(SLABS - 1);
    barrier();
    stage_values(end - first);
    if (SLABS == 2) fetch_values(run + 1);
    run = run_index(next_page, head, next);
    if (SLABS == 1) fetch_keys(run);
    weigh_scores(int(first_visible(own_position)) - int(first), int(min(own_position + 1, end)) - int(first));
    barrier();
    add_values(0);
    barrier();
    if (SLABS == 2) {
      stage_values(end - first);
      fetch_keys(run);
      barrier();
      add_values(SLABS - 1);
      barrier();
    }
  }

  store_sums(first_result * PADDED);
  if (pass + 1 < passes) lane_sums[first_result * ROW_LANES + thread_index()] = weight_sum;
  weight_sum = cluster_sum(weight_sum, ROW_LANES);
  if (row_lane() == 0) statistics[first_result + own_row()] = vec2(peak, weight_sum);
}
