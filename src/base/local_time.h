// Reads and formats the local time.

#pragma once

#include <chrono>
#include <string>

namespace ridge {

// What a clock in the user's zone shows. It does not know its zone.
using LocalTime = std::chrono::local_seconds;

LocalTime local_time_now();

// By a strftime pattern. Empty if that would give more than 4 KiB.
std::string format_time(LocalTime time, const std::string& pattern);

}  // namespace ridge
