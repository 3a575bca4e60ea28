#version 460
// Brings one selected block from the host's memory to the working set, unless it is there. Of the blocks that want one
// line, one has claimed it, and the others are read where they lie. So no block is displaced while it is needed.

#include "common/prelude.glsl"
#include "sparse/layout.glsl"

layout(binding = 3) buffer Selection { uint selection[]; };
layout(binding = 4) readonly buffer Claims { uint claims[]; };
layout(binding = 5) buffer Tags { uint tags[]; };  // the address that each line holds
layout(binding = 6) readonly buffer Cells { uvec4 cells[]; };
layout(binding = 7) writeonly buffer Lines { uvec4 lines[]; };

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
