#pragma once

// Reductions over the workgroup. Every thread must call them.

#include "backend/hip/kernels/common/prelude.h"

namespace ridge::hip {

// Gives each lane the result of the wave of its number, or `neutral` if there is no such wave.
DEVICE float exchange_results(float result, uint threads, float neutral) {
  SHARED float results[kLanes];
  barrier();
  if (lane_index() == 0) results[wave_index()] = result;
  barrier();
  return lane_index() < threads / kLanes ? results[lane_index()] : neutral;
}

DEVICE float workgroup_sum(float value, uint threads) {
  return wave_sum(exchange_results(wave_sum(value), threads, 0));
}
DEVICE float workgroup_max(float value, uint threads) {
  return wave_max(exchange_results(wave_max(value), threads, value));
}

}  // namespace ridge::hip
