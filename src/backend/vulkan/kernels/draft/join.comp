#version 460
// Puts a token's normalised embedding beside the normalised result for the token before it. A workgroup takes one
// stream of a row. That of a span's first row reads the slot, so it is also the one to move the slot on.

#include "common/prelude.glsl"
#include "common/batch.glsl"
#include "common/reduce.glsl"

layout(constant_id = 2) const uint QUADS = 1;
layout(constant_id = 3) const bool JOINS = true;
layout(constant_id = 4) const bool MOVES_SLOT = true;
layout(constant_id = 5) const bool FROM_DRAFT = false;
layout(constant_id = 6) const bool OWN_NORM = true;

layout(binding = 0) readonly buffer Spans { Span spans[]; };
layout(binding = 1) readonly buffer Rows { Row rows[]; };
layout(binding = 2) readonly buffer Embedded { vec4 embedded_sources[]; };
layout(binding = 3) readonly buffer Hidden { vec4 hidden_sources[]; };
// Of the embedding's norm, the hidden row's own, and the one after that.
layout(binding = 4) readonly buffer Norms { vec4 norm_weights[]; };
layout(binding = 5) buffer Slots { vec4 slots[]; };
layout(binding = 6) writeonly buffer Results { vec4 results[]; };

layout(push_constant) uniform Arguments {
  View embedded;
  View hidden;
  View result;
  float epsilons[3];
};

uint stream_start() { return gl_WorkGroupID.y * QUADS; }
uint slot_start(Span span) { return span.slot * gl_NumWorkGroups.y * QUADS + stream_start(); }
vec4 hidden_source(uint row, uint quad) { return hidden_sources[row_start(hidden, row) / 4 + stream_start() + quad]; }

vec4 hidden_quad(Span span, uint row, uint quad) {
  if (FROM_DRAFT) return hidden_source(row, quad);
  if (row > span.first_row) return hidden_source(row - 1, quad);
  return span.position == 0 ? vec4(0) : slots[slot_start(span) + quad];
}

float norm_factor(float squares, uint norm) { return inversesqrt(squares / (4 * QUADS) + epsilons[norm]); }

void join(Span span, uint row) {
  vec3 squares = vec3(0);
  for (uint quad = thread_index(); quad < QUADS; quad += THREADS) {
    vec4 e = embedded_sources[row_start(embedded, row) / 4 + quad];
    vec4 h = hidden_quad(span, row, quad);
    vec4 weighted = h * norm_weights[QUADS + quad];
    squares += vec3(dot(e, e), dot(h, h), dot(weighted, weighted));
  }
  UNROLL(i, 3) squares[i] = workgroup_sum(squares[i]);
  float own = OWN_NORM ? norm_factor(squares[1], 1) : 1;
  vec2 factors = vec2(norm_factor(squares[0], 0), own * norm_factor(squares[2] * own * own, 2));
  for (uint quad = thread_index(); quad < QUADS; quad += THREADS) {
    uint at = row_start(result, row) / 4 + 2 * stream_start() + quad;
    results[at] = embedded_sources[row_start(embedded, row) / 4 + quad] * factors[0] * norm_weights[quad];
    results[at + QUADS] = hidden_quad(span, row, quad) * factors[1] * norm_weights[QUADS + quad] *
                          norm_weights[2 * QUADS + stream_start() + quad];
  }
}

// Without JOINS, a workgroup takes a span.
void main() {
  Span span = spans[JOINS ? rows[gl_WorkGroupID.x].span : gl_WorkGroupID.x];
  if (JOINS) join(span, gl_WorkGroupID.x);
  if (!MOVES_SLOT || (JOINS && gl_WorkGroupID.x != span.first_row)) return;
  for (uint quad = thread_index(); quad < QUADS; quad += THREADS)
    slots[slot_start(span) + quad] = hidden_source(span.first_row + span.rows - 1, quad);
}
