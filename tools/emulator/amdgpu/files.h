#pragma once

// Which of /sys and /proc the emulated machine's folder stands in for.

#include <string>

namespace emulator {

// The path to use in place of one that a program names.
class Redirection {
 public:
  explicit Redirection(const char* path);

  const char* path() const { return ours_.empty() ? original_ : ours_.c_str(); }

 private:
  const char* original_;
  std::string ours_;
};

}  // namespace emulator
