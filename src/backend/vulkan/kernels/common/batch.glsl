// A batch's structs, and the tiles of its spans.

#include "params/batch.glsl"

// Numbers the tiles of all spans without a table: each span adds at most one partial tile.
uint first_tile_of_span(uint span_index, uint first_item, uint tile_size) {
  return first_item / tile_size + span_index;
}
