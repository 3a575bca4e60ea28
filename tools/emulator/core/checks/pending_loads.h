#pragma once

// Finds a register that is used before the wave has waited for the load that fills it.

#include "core/instruction.h"

namespace emulator {

class PendingLoads {
 public:
  void clear();
  void add(const Instruction& load, uint64_t lanes);
  // Completes all but the last `left` loads of a queue.
  void wait(Counter counter, unsigned left);

  bool may_block(const Instruction& instruction) const { return overlap(instruction.needed, registers_); }
  // Reports a load that the instruction needs in these lanes. The two sides of a branch may share a register.
  void check(const Instruction& instruction, uint64_t lanes) const;

 private:
  // The hardware's counters have six bits, and it stalls when one is full.
  static constexpr unsigned kMostLoads = 64;

  struct Load {
    const Instruction* instruction;
    uint64_t lanes;
  };

  struct Queue {
    std::array<Load, kMostLoads> ring{};
    unsigned first = 0;
    unsigned end = 0;
  };

  static bool overlap(const RegisterSet& a, const RegisterSet& b) {
    uint64_t common = 0;
    for (size_t word = 0; word < a.size(); ++word) common |= a[word] & b[word];
    return common != 0;
  }

  template <class Visit>
  void for_each_load(Visit visit) const;

  RegisterSet registers_{};
  std::array<Queue, 3> queues_;
};

}  // namespace emulator
