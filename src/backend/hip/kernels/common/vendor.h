#pragma once

// All that differs between AMD's chips and NVIDIA's, but for the matrix instructions. A wave has 32 lanes on both.

#include <cstdint>

#define DEVICE __attribute__((device, always_inline)) inline
#define INLINED __attribute__((always_inline))  // for lambdas
#define SHARED __attribute__((shared))
#define GLOBAL_MEMORY __attribute__((address_space(1)))

#if defined(__AMDGCN__)
#define KERNEL(most_threads) extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, most_threads)))
#define UNCHANGING_MEMORY __attribute__((address_space(4)))
#else
#define KERNEL(most_threads) extern "C" __attribute__((global, launch_bounds(most_threads)))
#define UNCHANGING_MEMORY GLOBAL_MEMORY
#endif

namespace ridge::hip {

template <class T, int kCount>
using Vector = T __attribute__((ext_vector_type(kCount)));

using uint = uint32_t;
using Half = _Float16;
using Half2 = Vector<Half, 2>;

#if defined(__AMDGCN__)

DEVICE uint thread_index() { return __builtin_amdgcn_workitem_id_x(); }
DEVICE uint group_x() { return __builtin_amdgcn_workgroup_id_x(); }
DEVICE uint group_y() { return __builtin_amdgcn_workgroup_id_y(); }
DEVICE uint group_z() { return __builtin_amdgcn_workgroup_id_z(); }

// Tells the compiler that all lanes have the same value, which can then stay in a scalar register.
DEVICE uint uniform(uint value) { return __builtin_amdgcn_readfirstlane(value); }

// Keeps the compiler from folding a uniform value, and from moving what depends on it out of a loop.
DEVICE uint opaque(uint value) {
  asm volatile("" : "+s"(value));
  return value;
}

// The same for a value that differs between lanes.
DEVICE uint opaque_per_lane(uint value) {
  asm volatile("" : "+v"(value));
  return value;
}

// A kernel's argument, to be read again. Keeping all of a large one would take too many scalar registers.
template <class Argument>
DEVICE const Argument& reread(const Argument& /*argument*/) {
  auto* address = (const UNCHANGING_MEMORY Argument*)__builtin_amdgcn_kernarg_segment_ptr();
  asm volatile("" : "+s"(address));
  return *(const Argument*)address;
}

// The compiler schedules no instruction across this.
DEVICE void keep_order() { __builtin_amdgcn_sched_barrier(0); }

// For the workgroup. It orders shared memory alone, so that loads from global memory stay in flight.
DEVICE void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
}

// The same, but it orders global memory too.
DEVICE void memory_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

DEVICE void wave_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront", "local");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront", "local");
}

// Orders this thread's accesses for all workgroups.
DEVICE void device_fence() { __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent"); }

// Every lane that has not returned must take part in these three. `mask` is a constant power of two.
DEVICE uint word_of_lane_xor(uint word, uint mask) {
  constexpr int kRowXor = 0x160;
  if (mask == 1) return __builtin_amdgcn_update_dpp(0U, word, kRowXor + 1, 15, 15, true);
  if (mask == 2) return __builtin_amdgcn_update_dpp(0U, word, kRowXor + 2, 15, 15, true);
  if (mask == 4) return __builtin_amdgcn_update_dpp(0U, word, kRowXor + 4, 15, 15, true);
  if (mask == 8) return __builtin_amdgcn_update_dpp(0U, word, kRowXor + 8, 15, 15, true);
  return __builtin_amdgcn_permlanex16(word, word, 0x76543210, 0xFEDCBA98, false, true);
}
DEVICE uint word_of_lane(uint word, uint lane) { return __builtin_amdgcn_ds_bpermute(lane * 4, word); }
DEVICE uint ballot(bool set) { return __builtin_amdgcn_ballot_w32(set); }

// All 32 lanes must take part.
DEVICE uint largest_word(uint word) {
#pragma unroll
  for (uint mask = 1; mask < 32; mask *= 2) word = __builtin_elementwise_max(word, word_of_lane_xor(word, mask));
  return uniform(word);
}

// Each byte of `choices`, from 0 to 7, names a byte of the two words.
DEVICE uint choose_bytes(uint low, uint high, uint choices) { return __builtin_amdgcn_perm(high, low, choices); }

// Of four signed bytes.
DEVICE int dot_bytes(uint a, uint b, int sum) {
#if defined(__GFX10__)
  return __builtin_amdgcn_sdot4(a, b, sum, false);
#else
  return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
#endif
}

DEVICE float dot_pair(Half2 a, Half2 b, float sum) { return __builtin_amdgcn_fdot2(a, b, sum, false); }

DEVICE float exp2(float x) { return __builtin_amdgcn_exp2f(x); }
DEVICE float log2(float x) { return __builtin_amdgcn_logf(x); }
DEVICE float sqrt(float x) { return __builtin_amdgcn_sqrtf(x); }
DEVICE float inverse_sqrt(float x) { return __builtin_amdgcn_rsqf(x); }

// Of an angle in whole turns, from -0.5 to 0.5.
DEVICE float sine_of_turns(float turns) { return __builtin_amdgcn_sinf(turns); }
DEVICE float cosine_of_turns(float turns) { return __builtin_amdgcn_cosf(turns); }

#else

inline constexpr uint kAllLanes = 0xFFFFFFFF;
inline constexpr float kTurn = 6.28318531F;

DEVICE uint thread_index() { return __nvvm_read_ptx_sreg_tid_x(); }
DEVICE uint group_x() { return __nvvm_read_ptx_sreg_ctaid_x(); }
DEVICE uint group_y() { return __nvvm_read_ptx_sreg_ctaid_y(); }
DEVICE uint group_z() { return __nvvm_read_ptx_sreg_ctaid_z(); }
DEVICE uint uniform(uint value) { return value; }
DEVICE uint opaque_per_lane(uint value) {
  asm volatile("" : "+r"(value));
  return value;
}
DEVICE uint opaque(uint value) { return opaque_per_lane(value); }
template <class Argument>
DEVICE const Argument& reread(const Argument& argument) {
  return argument;
}
DEVICE void keep_order() {}
DEVICE void barrier() { __syncthreads(); }
DEVICE void memory_barrier() { __syncthreads(); }
DEVICE void wave_barrier() { __nvvm_bar_warp_sync(kAllLanes); }
DEVICE void device_fence() { __nvvm_membar_gl(); }
DEVICE uint word_of_lane_xor(uint word, uint mask) { return __nvvm_shfl_sync_bfly_i32(kAllLanes, word, mask, 31); }
DEVICE uint word_of_lane(uint word, uint lane) { return __nvvm_shfl_sync_idx_i32(kAllLanes, word, lane, 31); }
DEVICE uint ballot(bool set) { return __nvvm_vote_ballot_sync(kAllLanes, set); }
DEVICE uint largest_word(uint word) { return __nvvm_redux_sync_umax(word, kAllLanes); }

// This instruction takes its choices as nibbles.
DEVICE uint choose_bytes(uint low, uint high, uint choices) {
  return __nvvm_prmt(low, high, __nvvm_prmt(choices | choices >> 4, 0, 0x20));
}

// Clang has no built-in for this, and around inline assembly it loads the operands word by word.
__attribute__((device)) int dot_bytes(uint a, uint b, int sum) asm("llvm.nvvm.idp4a.s.s");

DEVICE float dot_pair(Half2 a, Half2 b, float sum) { return sum + float(a.x) * float(b.x) + float(a.y) * float(b.y); }
DEVICE float exp2(float x) { return __nvvm_ex2_approx_ftz_f(x); }
DEVICE float log2(float x) { return __nvvm_lg2_approx_ftz_f(x); }
DEVICE float sqrt(float x) { return __nvvm_sqrt_approx_ftz_f(x); }
DEVICE float inverse_sqrt(float x) { return __nvvm_rsqrt_approx_ftz_f(x); }
DEVICE float sine_of_turns(float turns) { return __nvvm_sin_approx_ftz_f(turns * kTurn); }
DEVICE float cosine_of_turns(float turns) { return __nvvm_cos_approx_ftz_f(turns * kTurn); }

#endif

}  // namespace ridge::hip
