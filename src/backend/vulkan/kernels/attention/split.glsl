// A workgroup's work in flash attention: ROWS query rows, and one pass over one split of their cache head's keys.
// A split that would keep the GPU too long is run in passes. Each goes on from exactly where the last one stopped.

#include "attention/layout.glsl"

layout(constant_id = 7) const uint ROWS = 16;
layout(constant_id = 8) const uint WINDOW = 0;
layout(constant_id = 9) const bool ON_COPY = false;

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

Span span;
uint head, tile;
uint begin, end;   // positions of keys
uint first_query;  // in words
uint first_result;

// False if the span has no such tile.
bool open_split() {
  head = gl_WorkGroupID.x % KV_HEADS;
  tile = gl_NumWorkGroups.y - 1 - gl_WorkGroupID.y;  // later rows see more keys, so they start first
  span = spans[gl_WorkGroupID.z];
  uint split = gl_WorkGroupID.x / KV_HEADS;
  uint seen = span.position + min(((tile + 1) * ROWS - 1) / GROUP + 1, span.rows);
  uint passed = first_visible(span.position + tile * ROWS / GROUP) / KEYS * KEYS;
  uint split_keys = (seen - passed + splits * KEYS - 1) / (splits * KEYS) * KEYS;
  uint pass_keys = (split_keys + passes * KEYS - 1) / (passes * KEYS) * KEYS;
  begin = passed + split * split_keys + pass * pass_keys;
  end = min(min(begin + pass_keys, passed + (split + 1) * split_keys), seen);
  first_query = (head * query_rows + span.first_row * GROUP + tile * ROWS) * (PADDED / 8);
  first_result = partial_tile(gl_WorkGroupID.z, span, tile, ROWS, head, split, splits) * ROWS;
  return tile * ROWS < span.rows * GROUP;
}

uint used_rows() { return span.rows * GROUP - tile * ROWS; }
uint position_of_row(uint row) { return span.position + (tile * ROWS + row) / GROUP; }

// Past the end, that of the last key.
uint page_at(uint position) { return page_of(gl_WorkGroupID.z, span, min(position, end - 1)); }
