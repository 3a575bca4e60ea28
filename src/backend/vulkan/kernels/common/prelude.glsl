// What every shader starts with, after its own params/KERNEL.glsl, which the build makes from backend/gpu/params/.

#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_vote : require
#if DOT2
#extension GL_EXT_spirv_intrinsics : require
#endif
#if MATRIX
#extension GL_KHR_cooperative_matrix : require
#define Matrix(type, rows, columns, use) coopmat<type, gl_ScopeSubgroup, rows, columns, gl_MatrixUse##use>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor
// The validation layer overlooks matrix loads and stores. These never run, but let it check their synchronisation.
// The condition has a float so that only the driver removes them, and not runtime/dead_code.cpp.
#define DECLARE_READ(array) \
  if (float(SUBGROUP) == 0 && array[0] == array[1]) barrier()
#define DECLARE_WRITE(array, value) \
  if (float(SUBGROUP) == 0) array[0] = (value)
#endif

#include "common/buffers.glsl"
#include "common/fences.glsl"

const uint THREADS = gl_WorkGroupSize.x;
const uint SUBGROUPS = (THREADS + SUBGROUP - 1) / SUBGROUP;

#define UNROLL(i, count) [[unroll]] for (uint i = 0; i < (count); ++i)

// An atomic without a scope has the device's, which needs a feature that Ridge does not ask for.
#define COUNT(shared_counter, more) atomicAdd(shared_counter, more, gl_ScopeWorkgroup, 0, gl_SemanticsRelaxed)
#define EXCHANGE(word, value) atomicExchange(word, value, gl_ScopeQueueFamily, 0, gl_SemanticsRelaxed)

uint row_start(View view, uint row) { return view.offset + row * view.stride; }

// Unlike the local index, this is certain to count through each subgroup in turn.
uint thread_index() { return gl_SubgroupID * SUBGROUP + gl_SubgroupInvocationID; }

// Over each aligned group of `lanes`, a power of two up to 8.
float cluster_sum(float value, const uint lanes) {
  UNROLL(bit, 3)
    if ((1 << bit) < lanes) value += subgroupShuffleXor(value, 1 << bit);
  return value;
}

float cluster_max(float value, const uint lanes) {
  UNROLL(bit, 3)
    if ((1 << bit) < lanes) value = max(value, subgroupShuffleXor(value, 1 << bit));
  return value;
}

float largest(vec4 v) { return max(max(v.x, v.y), max(v.z, v.w)); }
float total(vec4 v) { return (v.x + v.y) + (v.z + v.w); }

float sigmoid(float x) { return 1.0 / (1.0 + exp(min(-x, 80.0))); }
vec4 sigmoid(vec4 x) { return 1.0 / (1.0 + exp(min(-x, 80.0))); }
float silu(float x) { return x * sigmoid(x); }
vec4 silu(vec4 x) { return x * sigmoid(x); }
float gelu(float x) { return x * sigmoid(1.5957691 * x * (1 + 0.044715 * x * x)); }

// packHalf2x16 may round towards zero, which would bias every sum.
uvec2 pack_halves(f16vec4 v) { return uvec2(packFloat2x16(v.xy), packFloat2x16(v.zw)); }
uvec2 pack_halves(vec4 v) { return pack_halves(f16vec4(v)); }
f16vec4 as_halves(uvec2 bits) { return f16vec4(unpackFloat2x16(bits.x), unpackFloat2x16(bits.y)); }
vec4 unpack_halves(uvec2 bits) { return vec4(unpackHalf2x16(bits.x), unpackHalf2x16(bits.y)); }

#if DOT2
spirv_instruction(extensions = ["SPV_VALVE_mixed_float_dot_product"], capabilities = [6912],
                  id = 6916) float dot_pair(f16vec2 a, f16vec2 b, float sum);
#else
float dot_pair(f16vec2 a, f16vec2 b, float sum) {
  return fma(float(a.y), float(b.y), fma(float(a.x), float(b.x), sum));
}
#endif

float dot_halves(uvec4 a, uvec4 b, float sum) {
  UNROLL(i, 4) sum = dot_pair(unpackFloat2x16(a[i]), unpackFloat2x16(b[i]), sum);
  return sum;
}

// Four signed bytes from values within [-127, 127]. Adding 1.5 * 2^23 leaves the rounded integer in the low bits.
uint pack_bytes(vec4 v) {
  uvec4 bits = floatBitsToUint(v + 12582912.0);
  return bitfieldInsert(bitfieldInsert(bits.x, bits.y, 8, 8), bitfieldInsert(bits.z, bits.w, 8, 8), 16, 16);
}

vec4 unpack_bytes(uint bits) {
  int word = int(bits);
  return vec4(bitfieldExtract(word, 0, 8), bitfieldExtract(word, 8, 8), bitfieldExtract(word, 16, 8), word >> 24);
}
