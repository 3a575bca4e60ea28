// Measures a device's peak bandwidth and arithmetic, and how fast its clock rises.

#pragma once

#include <span>

#include "graph/instruments.h"

namespace ridge {

// The most that a device does, measured.
struct Ceilings {
  double bytes_per_second = 0;
  double float_operations_per_second = 0;
  double int8_operations_per_second = 0;
  double dispatch_seconds = 0;   // of an empty one, with its barrier
  double timestamp_seconds = 0;  // what timing a dispatch adds to it
};

Ceilings measure_ceilings(Instruments& instruments);

struct ClockRamp {
  double seconds = 0;   // of load, until the speed is within 5% of the last
  double slowdown = 1;  // until then
};

// From the times of like runs, the first of them after a rest.
ClockRamp find_ramp(std::span<const double> seconds);

// Rests, and then runs, for about a second each.
ClockRamp measure_ramp(Instruments& instruments);

}  // namespace ridge
