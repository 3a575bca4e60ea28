// Holds a Radeon's clocks high during measurements.

#pragma once

#include <filesystem>

namespace ridge {

// Puts back the power levels that the memo lists, if there is one, and removes it.
void restore_clocks(const std::filesystem::path& memo);

// Holds every amdgpu card at its power level "high". The old levels go into the memo first, so that they can be put
// back even after this process has been killed. Throws InputError if there is no card, or no permission.
class PinnedClocks {
 public:
  PinnedClocks(const std::filesystem::path& root, std::filesystem::path memo);
  ~PinnedClocks() { restore_clocks(memo_); }
  PinnedClocks(const PinnedClocks&) = delete;
  PinnedClocks& operator=(const PinnedClocks&) = delete;

 private:
  std::filesystem::path memo_;
};

}  // namespace ridge
