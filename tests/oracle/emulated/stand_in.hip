// Kernels for the tests of the stand-in for HIP's runtime.

#define KERNEL extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, 64)))

struct Buffers {
  unsigned* target;
  const unsigned* source;
};

KERNEL void reverse(Buffers buffers) {
  extern __attribute__((shared)) unsigned tile[];
  const unsigned own = __builtin_amdgcn_workitem_id_x();
  tile[own] = buffers.source[own];
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  buffers.target[own] = tile[__builtin_amdgcn_workgroup_size_x() - 1 - own];
}

KERNEL void square_in_scratch(Buffers buffers) {
  const unsigned own = __builtin_amdgcn_workitem_id_x();
  unsigned products[300];  // more than there are registers
  for (unsigned i = 0; i < 300; ++i) products[i] = i * own;
  buffers.target[own] = products[buffers.source[own]];
}

KERNEL void number_groups(Buffers buffers) {
  buffers.target[__builtin_amdgcn_workgroup_id_x()] = __builtin_amdgcn_workgroup_id_x();
}
