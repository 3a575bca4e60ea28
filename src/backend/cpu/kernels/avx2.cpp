// The kernels, compiled for AVX2.

#define HWY_BASELINE_TARGETS HWY_AVX2
#include "backend/cpu/kernels/kernels.h"

namespace ridge::cpu {

constinit const InstructionSet kAvx2 = N_AVX2::instruction_set("avx2");

}  // namespace ridge::cpu
