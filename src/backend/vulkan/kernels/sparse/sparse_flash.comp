#version 460
// Flash attention over one split of one token's selected blocks. Each token has its own selection, so a tile's rows are
// only the query heads of one cache head. The products and the softmax are those of attention/flash.comp.

#include "params/SparseFlash.glsl"
#include "common/prelude.glsl"
#include "sparse/layout.glsl"

const uint ROWS = SPARSE_ROWS;
const uint KEYS = 32;
const uint SLABS = 1;
const uint SLAB = PADDED;
const uint WINDOW = 0;
const bool COMPACT = false;

BUFFER(uvec4, queries);
BUFFER(uint, selection);
BUFFER(uvec4, cells);
BUFFER_AS(cells, uvec2, cell_scales);
BUFFER(uvec4, lines);
BUFFER_AS(lines, uvec2, line_scales);
BUFFER(float, partials);
BUFFER(vec2, statistics);

#include "attention/tile.glsl"
#include "sparse/gather.glsl"

void main() {
  uint head = gl_WorkGroupID.x % KV_HEADS;
  uint split = gl_WorkGroupID.x / KV_HEADS;
  uint row = first_row + gl_WorkGroupID.y;
  uint keys = selected_keys(position_of(row));
  uint split_keys = (keys + splits * KEYS - 1) / (splits * KEYS) * KEYS;
  uint end = min((split + 1) * split_keys, keys);

  start((head * query_rows + row * GROUP) * HEAD_WORDS);
  uvec3 entries = entries_at(split * split_keys, keys);
  fetch_keys(entries);
  [[dont_unroll]] for (uint first = split * split_keys; first < end; first += KEYS) {
    stage_keys();
    fetch_values(entries);
    entries = entries_at(first + KEYS, keys);
    barrier();
    score_keys(0);
    barrier();
    stage_values(end - first);
    if (first + KEYS < end) fetch_keys(entries);
    weigh_scores(0, int(end - first));
    barrier();
    add_values(0);
    barrier();
  }

  uint first_result = first_partial(gl_WorkGroupID.y, head, split);
  store_sums(first_result * PADDED, GROUP);
  weight_sum = cluster_sum(weight_sum, ROW_LANES);
  if (row_lane() == 0) statistics[first_result + own_row()] = vec2(peak, weight_sum);
}
