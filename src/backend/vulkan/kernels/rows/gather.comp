#version 460
// Copies the row of each output of the batch. A workgroup a row.

#include "params/Gather.glsl"
#include "common/prelude.glsl"
#include "common/batch.glsl"

BUFFER(Output, outputs);
BUFFER(vec4, sources);
BUFFER(vec4, results);

void main() {
  uint from = row_start(source, outputs[gl_WorkGroupID.x].row) / 4;
  uint to = row_start(result, gl_WorkGroupID.x) / 4;
  for (uint i = thread_index(); i * 4 < width; i += THREADS) results[to + i] = sources[from + i];
}
