#version 460
// ChainLink of graph/ops.h. A thread takes four of a span's logits; the last may reach into the row's padding.

#include "params/ChainLink.glsl"
#include "common/prelude.glsl"
#include "common/batch.glsl"

BUFFER(Span, spans);
BUFFER(vec4, logits);
BUFFER(vec4, biases);
BUFFER(vec4, results);

void main() {
  uint span = gl_WorkGroupID.y;
  uint quad = gl_GlobalInvocationID.x;
  if (quad * 4 >= columns) return;
  uint first = spans[span].first_row;
  uint place = row_start(logit, first + first_row + draft) / 4 + quad;
  vec4 x = logits[place];
  if (cap > 0) x = cap - 2 * cap / (1 + exp(x * (2 / cap)));
  x += biases[row_start(bias, draft == 0 ? first : span) / 4 + quad];
  logits[place] = x;
  results[row_start(result, span) / 4 + quad] = x;
}
