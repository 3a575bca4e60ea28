// The kernels, compiled for SSE2.

#define HWY_BASELINE_TARGETS HWY_SSE2
#include "backend/cpu/kernels/kernels.h"

namespace ridge::cpu {

constinit const InstructionSet kSse2 = N_SSE2::instruction_set("sse2");

}  // namespace ridge::cpu
