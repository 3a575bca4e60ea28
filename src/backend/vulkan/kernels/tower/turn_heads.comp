#version 460
// TurnHeads of graph/ops.h. A workgroup takes a row, in place, and a thread one pair at a time.

#include "params/TurnHeads.glsl"
#include "common/prelude.glsl"

const uint PAIRS = HEAD_SIZE / 2;
const uint HEAD_LANES = 8;

BUFFER(float, weights);
BUFFER(vec2, turns);
BUFFER(float, results);

shared float factors[HEADS];

void measure_heads(uint first) {
  for (uint done = 0; done < HEADS; done += THREADS / HEAD_LANES) {
    uint head = done + thread_index() / HEAD_LANES;
    uint lane = thread_index() % HEAD_LANES;
    float squares = 0;
    for (uint i = lane; i < HEAD_SIZE && head < HEADS; i += HEAD_LANES) {
      float x = results[first + head * HEAD_SIZE + i];
      squares += x * x;
    }
    squares = cluster_sum(squares, HEAD_LANES);
    if (head < HEADS && lane == 0) factors[head] = inversesqrt(squares / HEAD_SIZE + epsilon);
  }
  barrier();
}

void main() {
  uint first = row_start(result, gl_WorkGroupID.y);
  if (HAS_NORM) measure_heads(first);
  for (uint i = thread_index(); i < HEADS * PAIRS; i += THREADS) {
    uint head = i / PAIRS;
    uint pair = i % PAIRS;
    uint place = pair / GAP * 2 * GAP + pair % GAP;
    uint at = first + head * HEAD_SIZE + place;
    vec2 x = vec2(results[at], results[at + GAP]);
    if (HAS_NORM) x *= factors[head] * vec2(weights[place], weights[place + GAP]);
    if (HAS_TURNS) {
      vec2 by = turns[row_start(turn, gl_WorkGroupID.y) / 2 + pair];
      x = x * by.x + x.yx * vec2(-by.y, by.y);
    }
    results[at] = x.x;
    results[at + GAP] = x.y;
  }
}
