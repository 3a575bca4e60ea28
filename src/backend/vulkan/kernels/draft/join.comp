#version 460
// Puts a token's normalised embedding beside the normalised result for the token before it. A workgroup takes one
// stream of a row. That of a span's first row reads the slot, so it is also the one to move the slot on.

#include "params/Join.glsl"
#include "common/prelude.glsl"
#include "common/batch.glsl"
#include "common/reduce.glsl"

BUFFER(Span, spans);
BUFFER(Row, rows);
BUFFER(vec4, embedded_sources);
BUFFER(vec4, hidden_sources);
BUFFER(vec4, norm_weights);
BUFFER(vec4, slots);
BUFFER(vec4, results);

uint stream_start() { return gl_WorkGroupID.y * QUADS; }
uint slot_start(Span span) { return span.slot * gl_NumWorkGroups.y * QUADS + stream_start(); }
vec4 hidden_source(uint row, uint quad) { return hidden_sources[row_start(hidden, row) / 4 + stream_start() + quad]; }

vec4 hidden_quad(Span span, uint row, uint quad) {
  if (FROM_DRAFT) return hidden_source(row, quad);
  if (row > span.first_row) return hidden_source(row - 1, quad);
  return span.position == 0 ? vec4(0) : slots[slot_start(span) + quad];
}

float norm_factor(float squares, float epsilon) { return inversesqrt(squares / (4 * QUADS) + epsilon); }

void join(Span span, uint row) {
  vec3 squares = vec3(0);
  for (uint quad = thread_index(); quad < QUADS; quad += THREADS) {
    vec4 e = embedded_sources[row_start(embedded, row) / 4 + quad];
    vec4 h = hidden_quad(span, row, quad);
    vec4 weighted = h * norm_weights[QUADS + quad];
    squares += vec3(dot(e, e), dot(h, h), dot(weighted, weighted));
  }
  UNROLL(i, 3) squares[i] = workgroup_sum(squares[i]);
  float own = OWN_NORM ? norm_factor(squares[1], own_epsilon) : 1;
  vec2 factors =
      vec2(norm_factor(squares[0], embedding_epsilon), own * norm_factor(squares[2] * own * own, hidden_epsilon));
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
