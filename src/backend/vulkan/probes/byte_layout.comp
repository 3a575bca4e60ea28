#version 460
// The same as layout.comp for the operands of a 16x16x16 product in int8.

#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#include "params/LayoutProbe.glsl"
#include "common/prelude.glsl"

BUFFER(int, found);

shared uint indices[64];

void main() {
  uint lane = gl_SubgroupInvocationID;
  for (uint i = lane; i < 64; i += SUBGROUP) indices[i] = 0x03020100 + i * 0x04040404;
  barrier();
  Matrix(int8_t, 16, 16, A) left;
  Matrix(int8_t, 16, 16, B) right;
  coopMatLoad(left, indices, 0, 4, ROW_MAJOR);
  coopMatLoad(right, indices, 0, 4, COLUMN_MAJOR);
  UNROLL(e, 16) {
    found[lane * 16 + e] = e < left.length() ? int(left[e]) & 255 : -1;
    found[512 + lane * 16 + e] = e < right.length() ? int(right[e]) & 255 : -1;
  }
}
