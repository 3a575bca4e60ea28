#version 460
// Copies a span's blocks between the host's memory and the mirror, in which they have the same addresses: those that
// hold its OWN tokens, or else those that hold earlier ones. A workgroup takes a page.

#include "params/SparseCopy.glsl"
#include "common/prelude.glsl"
#include "sparse/layout.glsl"

BUFFER(uvec4, sources);
BUFFER(uvec4, targets);

void main() {
  Span span = spans[gl_WorkGroupID.y];
  uint lowest = OWN ? span.position / BLOCK : 0;
  uint page = lowest / PAGE_BLOCKS + gl_WorkGroupID.x;
  uint first = max(lowest, page * PAGE_BLOCKS);
  uint end = min((span.position + (OWN ? span.rows : 0) + BLOCK - 1) / BLOCK, (page + 1) * PAGE_BLOCKS);
  if (first >= end) return;
  uint start = address_of(gl_WorkGroupID.y, first) * BLOCK_WORDS;
  for (uint word = thread_index(); word < (end - first) * BLOCK_WORDS; word += THREADS)
    targets[start + word] = sources[start + word];
}
