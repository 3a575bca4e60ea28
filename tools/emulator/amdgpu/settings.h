#pragma once

// What radeon.py tells the emulator. It does so through the environment, which a program's children inherit.

#include <cstdlib>
#include <string>

namespace emulator {

inline std::string setting(const std::string& name) {
  const char* value = std::getenv(("RADEON_EMULATOR_" + name).c_str());
  return value != nullptr ? value : "";
}

}  // namespace emulator
