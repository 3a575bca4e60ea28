#version 460
// Copies the pages that a span will read from its ring to the longer copy or, if BACK, the last that it has written to
// its ring. A workgroup takes a share of a page's keys and of its values.

#include "params/CopyRing.glsl"
#include "common/prelude.glsl"
#include "common/batch.glsl"

#include "attention/window.glsl"

BUFFER(Span, spans);
BUFFER(uvec4, key_sources);
BUFFER(uvec4, value_sources);
BUFFER(uvec4, keys);
BUFFER(uvec4, values);

void main() {
  Span span = spans[gl_WorkGroupID.z];
  uint end = (span.position + (BACK ? span.rows : 0) + PAGE_TOKENS - 1) / PAGE_TOKENS;
  uint first = (BACK ? span.position : first_visible(span.position)) / PAGE_TOKENS;
  if (first + gl_WorkGroupID.y >= end) return;
  uint page = end - 1 - gl_WorkGroupID.y;
  uint ring = ring_page(span, page);
  uint copy = copied_page(gl_WorkGroupID.z, span, page);
  uint from = BACK ? copy : ring;
  uint to = BACK ? ring : copy;
  uint word = gl_GlobalInvocationID.x;
  if (word < key_words) keys[to * key_words + word] = key_sources[from * key_words + word];
  if (word < value_words) values[to * value_words + word] = value_sources[from * value_words + word];
}
