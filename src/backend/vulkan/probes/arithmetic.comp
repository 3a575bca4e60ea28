#version 460
// Multiplies and adds from registers alone, in independent chains: on matrix units, or else with packed int8 dot
// products or f32 multiply-adds. The operands come from memory, so that nothing can be folded.

#extension GL_EXT_control_flow_attributes : require
#if MATRIX
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#elif INT8
#extension GL_EXT_integer_dot_product : require
#endif

#include "params/ArithmeticProbe.glsl"
#include "common/buffers.glsl"

BUFFER(uvec4, source);
BUFFER(uint, sink);

#define EACH_CHAIN [[unroll]] for (uint i = 0; i < CHAINS; ++i)

#if INT8
#define Operand int8_t
#define Sum int
#else
#define Operand float16_t
#define Sum float
#endif

void main() {
  Sum total = Sum(0);
#if MATRIX
  coopmat<Operand, gl_ScopeSubgroup, SIZE, DEPTH, gl_MatrixUseA> a;
  coopmat<Operand, gl_ScopeSubgroup, DEPTH, SIZE, gl_MatrixUseB> b;
  coopmat<Sum, gl_ScopeSubgroup, SIZE, SIZE, gl_MatrixUseAccumulator> sums[CHAINS];
  coopMatLoad(a, source, 0, 2, gl_CooperativeMatrixLayoutRowMajor);
  coopMatLoad(b, source, 32, 2, gl_CooperativeMatrixLayoutColumnMajor);
  EACH_CHAIN sums[i] = coopmat<Sum, gl_ScopeSubgroup, SIZE, SIZE, gl_MatrixUseAccumulator>(Sum(i));
  for (uint step = 0; step < steps; ++step) EACH_CHAIN sums[i] = coopMatMulAdd(a, b, sums[i]);
  EACH_CHAIN for (int element = 0; element < sums[i].length(); ++element) total += sums[i][element];
#else
  uvec4 operands = source[gl_LocalInvocationID.x];
  Sum sums[CHAINS];
  EACH_CHAIN sums[i] = Sum(i);
  for (uint step = 0; step < steps; ++step) {
    [[unroll]] for (uint repeat = 0; repeat < DEPTH; ++repeat)
      EACH_CHAIN {
#if INT8
        sums[i] = dotPacked4x8AccSatEXT(sums[i], int(operands.x), sums[i]);
#else
        sums[i] = fma(sums[i], uintBitsToFloat(operands.x), uintBitsToFloat(operands.y));
#endif
      }
  }
  EACH_CHAIN total += sums[i];
#endif
  if (total == Sum(-77)) sink[0] = 1;
}
