// A workgroup's work in flash attention: ROWS query rows, and one pass over one split of their cache head's keys.
// A split that would keep the GPU too long is run in passes. Each goes on from exactly where the last one stopped.

#include "attention/layout.glsl"

BUFFER(uint, pages);
BUFFER(uvec4, queries);
BUFFER(uvec4, keys);
BUFFER(uvec4, values);
BUFFER(float, partials);
BUFFER(vec2, statistics);
BUFFER(float, lane_sums);

#include "attention/pages.glsl"
#include "attention/places.glsl"

Span span;
uint head, tile;
uint begin, end;   // positions of keys
uint first_query;  // in words
uint first_result;

// After the last key that a query sees, unless the span ends before.
uint end_of_visible(uint position) {
  if (WHOLE_IMAGES) return places[span.first_row + min(position - span.position, span.rows - 1)].end_of_image;
  return position + (!BOTH_WAYS ? 1 : WINDOW == 0 ? span.rows : WINDOW);
}

// False if the span has no such tile.
bool open_split() {
  head = gl_WorkGroupID.x % KV_HEADS;
  tile = gl_NumWorkGroups.y - 1 - gl_WorkGroupID.y;  // later rows see more keys, so they start first
  span = spans[gl_WorkGroupID.z];
  uint split = gl_WorkGroupID.x / KV_HEADS;
  uint seen = min(end_of_visible(span.position + ((tile + 1) * ROWS - 1) / GROUP), span.position + span.rows);
  uint passed = first_visible(span.position + tile * ROWS / GROUP) / KEYS * KEYS;
  uint split_keys = (seen - passed + splits * KEYS - 1) / (splits * KEYS) * KEYS;
  uint pass_keys = (split_keys + passes.count * KEYS - 1) / (passes.count * KEYS) * KEYS;
  begin = passed + split * split_keys + passes.index * pass_keys;
  end = min(min(begin + pass_keys, passed + (split + 1) * split_keys), seen);
  first_query = (head * query_rows + span.first_row * GROUP + tile * ROWS) * (PADDED / 8);
  first_result = partial_tile(gl_WorkGroupID.z, span, tile, ROWS, head, split, splits) * ROWS;
  return tile * ROWS < span.rows * GROUP;
}

uint used_rows() { return span.rows * GROUP - tile * ROWS; }
uint position_of_row(uint row) { return span.position + (tile * ROWS + row) / GROUP; }

// Past the end, that of the last key.
uint page_at(uint position) { return page_of(gl_WorkGroupID.z, span, min(position, end - 1)); }
