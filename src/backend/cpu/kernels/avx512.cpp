// The kernels, compiled for AVX-512.

#define HWY_BASELINE_TARGETS HWY_AVX3_DL
#include "backend/cpu/kernels/kernels.h"

namespace ridge::cpu {

constinit const InstructionSet kAvx512 = N_AVX3_DL::instruction_set("avx512");

}  // namespace ridge::cpu
