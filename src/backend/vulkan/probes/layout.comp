#version 460
// Loads matrices of their own indices, and writes down what each lane received: ProbedMatrices of matrix_layout.h.

#include "params/LayoutProbe.glsl"
#include "common/prelude.glsl"

BUFFER(int, found);

shared float16_t halves[256];
shared float floats[256];

void main() {
  uint lane = gl_SubgroupInvocationID;
  for (uint i = lane; i < 256; i += SUBGROUP) {
    halves[i] = float16_t(i);
    floats[i] = i;
  }
  barrier();
  Matrix(float16_t, 16, 16, A) left;
  Matrix(float16_t, 16, 16, B) right;
  Matrix(float, 16, 16, Accumulator) sums;
  coopMatLoad(left, halves, 0, 16, ROW_MAJOR);
  coopMatLoad(right, halves, 0, 16, COLUMN_MAJOR);
  coopMatLoad(sums, floats, 0, 16, ROW_MAJOR);
  UNROLL(e, 16) {
    found[lane * 16 + e] = e < left.length() ? int(left[e]) : -1;
    found[512 + lane * 16 + e] = e < right.length() ? int(right[e]) : -1;
    found[1024 + lane * 16 + e] = e < sums.length() ? int(sums[e]) : -1;
  }
}
