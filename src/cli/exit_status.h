// Turns each kind of failure into a message and an exit status.

#pragma once

#include <functional>

namespace ridge {

inline constexpr int kFailedStatus = 1;
inline constexpr int kRefusedStatus = 2;        // the same command would fail again
inline constexpr int kInterruptedStatus = 130;  // as a shell reports Ctrl-C

// Returns the work's own status, unless it throws.
int report_errors(const std::function<int()>& work) noexcept;

}  // namespace ridge
