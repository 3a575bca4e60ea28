#include "amdgpu/dispatcher.h"

#include "amdgpu/settings.h"
#include "core/faults.h"

namespace emulator {

Dispatcher::Dispatcher()
    : work_(setting("WORK") == "none"     ? Work::None
            : setting("WORK") == "sample" ? Work::Sample
                                          : Work::All),
      log_(setting("LOG"), std::ios::app) {
  tolerate(setting("TOLERATE"));
  if (work_ != Work::None) gpu_ = std::make_unique<Gpu>(setting("CHIP"), setting("LLVM"));
}

void Dispatcher::dispatch(const Launch& launch) {
  const Counts counts = work_ == Work::None     ? Counts()
                        : work_ == Work::Sample ? gpu_->sample(launch)
                                                : gpu_->run(launch);
  if (!log_.is_open()) return;
  uint64_t workgroups = 1;
  uint64_t threads = 1;
  for (unsigned axis = 0; axis < 3; ++axis) {
    workgroups *= launch.end_group[axis] - launch.first_group[axis];
    threads *= launch.threads[axis];
  }
  // These are the fields of Dispatch in counts.py.
  log_ << launch.name << '\t' << workgroups << '\t' << threads << '\t' << launch.wave_size << '\t'
       << launch.vector_registers() << '\t' << launch.shared_bytes() << '\t' << counts.workgroups << '\t'
       << counts.instructions << '\t' << counts.issue_cycles << '\t' << counts.matrix_cycles << '\t'
       << counts.shared_cycles << '\t' << counts.conflict_cycles << '\t' << counts.bytes << '\n'
       << std::flush;
}

void Dispatcher::note_copy(const void* to, const void* from, uint64_t bytes, const Order& order) {
  if (work_ == Work::All) gpu_->note_copy(to, from, bytes, order);
}

void Dispatcher::barrier(const DispatchSet& ended) {
  if (gpu_ != nullptr) gpu_->barrier(ended);
}

bool Dispatcher::skips_copy_of(uint64_t bytes) const {
  constexpr uint64_t kLargestOfArguments = 64 << 10;
  return work_ != Work::All && bytes > kLargestOfArguments;
}

}  // namespace emulator
