#pragma once

// Ends the run, or warns, when a program does what hardware would punish or what we cannot emulate.

#include <cstdint>
#include <string>
#include <string_view>

namespace emulator {

struct Wave;

inline constexpr int kFaultStatus = 70;

// Names the kernel and the instruction that were running, and exits with kFaultStatus.
[[noreturn]] void stop(std::string_view cause);

// What hardware gets away with now and then.
enum class Hazard : uint8_t { Unwritten, Race, Barrier, Wait };

// Stops, unless the hazard is tolerated. Then it warns, once for each kernel.
void report(Hazard hazard, std::string_view cause);

// Takes a list with any of "unwritten", "race", "barrier" and "wait".
void tolerate(std::string_view hazards);

// While one lives, faults name its kernel, and a stray address on this thread is the kernel's page fault.
class RunningKernel {
 public:
  explicit RunningKernel(std::string_view kernel_name);
  ~RunningKernel();

  std::string_view name;
  const Wave* wave = nullptr;
};

std::string hex(uint64_t number);

}  // namespace emulator
