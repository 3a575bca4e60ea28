#version 460
// Brings one selected block from the host's memory to the working set, unless it is there. Of the blocks that want one
// line, one has claimed it, and the others are read where they lie. So no block is displaced while it is needed.

#include "params/SparseFetch.glsl"
#include "common/prelude.glsl"
#include "sparse/layout.glsl"

BUFFER(uint, selection);
BUFFER(uint, claims);
BUFFER(uint, tags);
BUFFER(uvec4, cells);
BUFFER(uvec4, lines);

shared uint missing;

void main() {
  if (gl_WorkGroupID.x * BLOCK >= selected_keys(position_of(first_row + gl_WorkGroupID.y))) return;
  if (thread_index() == 0) {
    uint entry = gl_WorkGroupID.y * (BUDGET + 1) + gl_WorkGroupID.x;
    uint address = selection[entry];
    uint line = line_of(address);
    bool claimed = claims[line] == address;
    if (claimed) selection[entry] = line | RESIDENT;
    missing = claimed && EXCHANGE(tags[line], address) != address ? address : ~0u;
  }
  barrier();
  uint address = missing;
  if (address == ~0u) return;
  for (uint word = thread_index(); word < BLOCK_WORDS; word += THREADS)
    lines[line_of(address) * BLOCK_WORDS + word] = cells[address * BLOCK_WORDS + word];
}
