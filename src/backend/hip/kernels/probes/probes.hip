// The kernels that measure a device. Each stores its result under a condition that never holds, but the compiler cannot
// know that.

#include "backend/gpu/params/probes.h"
#include "backend/hip/kernels/common/matrix.h"

namespace ridge::hip {

using params::kChains;

// Reads a buffer as fast as memory allows. With no words to read, it is the cheapest kernel there is.
KERNEL(256) void probe_stream(Call<params::StreamProbe> call) {
  const uint first = group_x() * call.threads * params::kLoads + thread_index();
  if (first >= call.arguments.words) return;
  Uint4 sum = 0;
  UNROLL(i, params::kLoads) sum += array_of<Uint4>(call.buffers.source)[first + i * call.threads];
  if (sum.x + sum.y + sum.z + sum.w == 1) array_of<uint>(call.buffers.sink)[0] = 1;
}

// Multiplies and adds from registers alone, in independent chains.
template <class Sums, class Step>
DEVICE void run_chains(const Call<params::ArithmeticProbe>& call, uint steps, Step step) {
  Sums sums[kChains];
  UNROLL(i, kChains) sums[i] = Sums(i);
  for (uint done = 0; done < steps; done += 4)
    UNROLL(i, 4 * kChains) sums[i % kChains] = step(sums[i % kChains]);
  UNROLL(i, kChains - 1) sums[0] += sums[i + 1];
  if (__builtin_reduce_xor(bit_cast<Vector<uint, sizeof(Sums) / 4>>(sums[0])) == 77)
    array_of<uint>(call.buffers.sink)[0] = 1;
}

KERNEL(256) void probe_f32(Call<params::ArithmeticProbe> call) {
  const Float4 x = array_of<Float4>(call.buffers.source)[thread_index()];
  run_chains<float>(call, call.arguments.steps * call.constants.depth, [&](float sum) { return fma(sum, x.x, x.y); });
}

KERNEL(256) void probe_int8(Call<params::ArithmeticProbe> call) {
  const uint x = array_of<uint>(call.buffers.source)[thread_index()];
  run_chains<int>(call, call.arguments.steps * call.constants.depth, [&](int sum) { return dot_bytes(sum, x, sum); });
}

#if HAS_MATRICES

KERNEL(256) void probe_f16_matrix(Call<params::ArithmeticProbe> call) {
  const Operand x = array_of<Operand>(call.buffers.source)[thread_index()];
  run_chains<FloatSums>(call, call.arguments.steps, [&](FloatSums sums) { return multiply_halves(x, x, sums); });
}

KERNEL(256) void probe_int8_matrix(Call<params::ArithmeticProbe> call) {
  const Operand x = array_of<Operand>(call.buffers.source)[thread_index()];
  run_chains<IntSums>(call, call.arguments.steps, [&](IntSums sums) { return multiply_bytes(x, x, sums); });
}

#endif

}  // namespace ridge::hip
