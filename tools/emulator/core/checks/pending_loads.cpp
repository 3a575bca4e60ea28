#include "core/checks/pending_loads.h"

#include "core/faults.h"

namespace emulator {
namespace {

void include(RegisterSet& set, const RegisterSet& more) {
  for (size_t word = 0; word < set.size(); ++word) set[word] |= more[word];
}

}  // namespace

template <class Visit>
void PendingLoads::for_each_load(Visit visit) const {
  for (const Queue& queue : queues_) {
    for (unsigned i = queue.first; i != queue.end; ++i) visit(queue.ring[i % kMostLoads]);
  }
}

void PendingLoads::clear() {
  registers_ = {};
  for (Queue& queue : queues_) queue.first = queue.end;
}

void PendingLoads::add(const Instruction& load, uint64_t lanes) {
  Queue& queue = queues_[static_cast<size_t>(load.counter)];
  if (queue.end - queue.first == kMostLoads) ++queue.first;
  queue.ring[queue.end++ % kMostLoads] = {&load, lanes};
  include(registers_, load.loaded);
}

void PendingLoads::wait(Counter counter, unsigned left) {
  Queue& queue = queues_[static_cast<size_t>(counter)];
  // Scalar loads return in any order, so only waiting for all of them says which have come.
  if (queue.end - queue.first <= left || (counter == Counter::ScalarMemory && left != 0)) return;
  queue.first = queue.end - left;
  RegisterSet remaining{};
  for_each_load([&](const Load& load) { include(remaining, load.instruction->loaded); });
  registers_ = remaining;
}

void PendingLoads::check(const Instruction& instruction, uint64_t lanes) const {
  for_each_load([&](const Load& load) {
    const bool same_lanes = load.instruction->counter == Counter::ScalarMemory || (load.lanes & lanes) != 0;
    if (same_lanes && overlap(instruction.needed, load.instruction->loaded))
      report(Hazard::Wait, "a register is used without a wait for " + load.instruction->text);
  });
}

}  // namespace emulator
