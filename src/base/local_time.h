// Formats the local time.

#pragma once

#include <string>

namespace ridge {

// The present time in the user's zone, by a strftime pattern. Empty if that would give more than 4 KiB.
std::string format_local_time(const std::string& pattern);

}  // namespace ridge
