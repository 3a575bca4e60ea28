// The operating system's part of local_time.h.

#pragma once

#include <ctime>
#include <string>

namespace ridge {

std::tm present_time_parts();
std::string format_time_parts(const std::tm& parts, const std::string& pattern);

}  // namespace ridge
