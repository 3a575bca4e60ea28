// The kernels of the ops that have one variant, and the probes.

#include "backend/gpu/params/probes.h"
#include "backend/gpu/params/rows.h"
#include "backend/hip/variants/kernel_table.h"

namespace ridge::hip {

std::vector<KernelEntry> plain_kernels() {
  namespace params = gpu::params;
  return {
      kernel<params::StreamProbe>("probe_stream", "probes"),
      kernel<params::ArithmeticProbe>("probe_f16_matrix", "probes"),
      kernel<params::ArithmeticProbe>("probe_int8_matrix", "probes"),
      kernel<params::ArithmeticProbe>("probe_f32", "probes"),
      kernel<params::ArithmeticProbe>("probe_int8", "probes"),
      kernel<params::Embed>("embed", "rows"),
      kernel<params::Gather>("gather", "rows"),
  };
}

}  // namespace ridge::hip
