#version 460
// Flash attention: ROWS query rows meet one split of their cache head's keys, KEYS at a time, with a running softmax.
// The result is left unnormalised, with its peak and its sum, for attention_output to join with the other splits'.
//
// Keys and values take turns in one staging area, and each travels to registers while the other is multiplied. Scores
// pass through shared memory, so this works with any layout of matrices, or without them.

#include "params/Flash.glsl"
#include "common/prelude.glsl"
#include "attention/split.glsl"

#include "attention/tile.glsl"

#if CODED
#include "attention/stage_codes.glsl"
#else
#include "attention/stage_halves.glsl"
#endif

void weigh_run(uint position, uint first) {
  weigh_scores(int(first_visible(position)) - int(first), int(min(end_of_visible(position), end)) - int(first));
}

void main() {
  if (!open_split()) return;
  uint own_position = position_of_row(own_row());
  start(first_query);
  if (passes.index > 0) {
    load_sums(first_result * PADDED);
    peak = statistics[first_result + own_row()].x;
    weight_sum = lane_sums[first_result * ROW_LANES + thread_index()];
  }
  uint run = run_index(page_at(begin), head, begin);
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
    uint next_page = page_at(next);
    barrier();
    score_keys(SLABS - 1);
    barrier();
    if (COMPACT) {
      weigh_run(own_position, first);
      barrier();
    }
    stage_values(end - first);
    if (SLABS == 2) fetch_values(run + 1);
    run = run_index(next_page, head, next);
    if (SLABS == 1) fetch_keys(run);
    if (!COMPACT) weigh_run(own_position, first);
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

  store_sums(first_result * PADDED, used_rows());
  if (passes.index + 1 < passes.count) lane_sums[first_result * ROW_LANES + thread_index()] = weight_sum;
  weight_sum = cluster_sum(weight_sum, ROW_LANES);
  if (row_lane() == 0) statistics[first_result + own_row()] = vec2(peak, weight_sum);
}
