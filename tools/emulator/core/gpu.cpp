#include "core/gpu.h"

#include <algorithm>
#include <vector>

#include "core/address_space.h"
#include "core/assembly.h"
#include "core/checks/recent_writes.h"
#include "core/checks/shared_memory.h"
#include "core/checks/store_journal.h"
#include "core/decoder.h"
#include "core/faults.h"
#include "core/wave.h"

namespace emulator {
namespace {

constexpr unsigned kMostThreads = 1024;
constexpr uint32_t kMostCodeWords = 1 << 24;

// What unwritten shared memory holds: at first NaN or -1, and in further runs a large number and 0.
constexpr std::byte kFirstFiller{0xFF};
constexpr std::array kOtherFillers{std::byte{0x7B}, std::byte{0}};

// A kernel's instructions by their place, each decoded when a wave first comes to it.
class Program {
 public:
  struct Step {
    const Instruction* instruction = nullptr;
    uint32_t next = 0;
  };

  Program(Decoder& decoder, uint64_t code) : decoder_(decoder), code_(at_address<uint32_t>(code)) {}

  Step at(uint32_t place) {
    if (place >= steps_.size() || steps_[place].instruction == nullptr) [[unlikely]]
      decode(place);
    return steps_[place];
  }

 private:
  void decode(uint32_t place) {
    if (place >= kMostCodeWords) stop("a jump leaves the kernel");
    if (place >= steps_.size()) steps_.resize(2 * size_t{place} + 1024);
    Step step{nullptr, place};
    do {
      step.instruction = &decoder_.decode(code_ + step.next);
      step.next += step.instruction->words;
    } while (step.instruction->run == nullptr);
    steps_[place] = step;
  }

  Decoder& decoder_;
  const uint32_t* code_;
  std::vector<Step> steps_;
};

void run_to_barrier(Wave& wave, Program& program, Counts& counts) {
  wave.apply_float_mode();
  for (wave.state = Wave::State::Running; wave.state == Wave::State::Running;) {
    const auto [instruction, next] = program.at(wave.next);
    wave.current = instruction;
    wave.next = next;
    if (wave.pending.may_block(*instruction)) [[unlikely]]
      wave.pending.check(*instruction, wave.exec());
    if (instruction->counter != Counter::None) wave.pending.add(*instruction, wave.exec());
    for (const Instruction* part = instruction; part != nullptr; part = part->partner.get()) part->run(wave, *part);
    ++counts.instructions;
    counts.issue_cycles += instruction->issue_cycles;
    counts.matrix_cycles += instruction->matrix_cycles;
  }
}

struct Workgroup {
  Extent id;
  Extent threads;

  uint32_t size() const { return threads[0] * threads[1] * threads[2]; }
};

void set_scalar_registers(Wave& wave, Generation generation, const Launch& launch, const Workgroup& group,
                          uint32_t number, uint32_t waves) {
  const uint32_t enabled = launch.resources[1];
  wave.scalars.fill(0);
  uint32_t next = std::min<size_t>(bit_field(enabled, 1, 5), launch.user_data.size());
  std::copy_n(launch.user_data.begin(), next, wave.scalars.begin());
  if (generation >= 12) {
    wave.scalars[kTrapTemporaries + 7] = group.id[1] | group.id[2] << 16;
    wave.scalars[kTrapTemporaries + 8] = number << 25;
    wave.scalars[kTrapTemporaries + 9] = group.id[0];
  } else {
    for (unsigned axis = 0; axis < 3; ++axis) {
      if (bit_field(enabled, 7 + axis, 1) != 0) wave.scalars[next++] = group.id[axis];
    }
  }
  if (bit_field(enabled, 10, 1) != 0)
    wave.scalars[next] = waves | number << 6 | number << 20 | static_cast<uint32_t>(number == 0) << 31;
}

void set_thread_ids(Wave& wave, Generation generation, const Workgroup& group, uint32_t first_thread) {
  const auto [width, height, depth] = group.threads;
  Extent id{first_thread % width, first_thread / width % height, first_thread / width / height};
  uint64_t active = 0;
  for (unsigned lane = 0; lane < wave.size() && id[2] < depth; ++lane) {
    active |= uint64_t{1} << lane;
    if (generation == 10) {
      for (unsigned axis = 0; axis < 3; ++axis) wave.lane(axis, lane) = id[axis];
    } else {
      wave.lane(0, lane) = id[0] | id[1] << 10 | id[2] << 20;
    }
    for (unsigned axis = 0; ++id[axis] == group.threads[axis] && axis < 2; ++axis) id[axis] = 0;
  }
  wave.set_mask(kExec, active);
}

}  // namespace

class Gpu::Processor {
 public:
  Processor(const std::string& chip, const std::string& llvm_library)
      : generation_(Target{chip}.generation()),
        decoders_{Decoder(llvm_library, {chip, 32}), Decoder(llvm_library, {chip, 64})} {}

  Counts dispatch(const Launch& launch, bool sampled) {
    RunningKernel kernel(launch.name);
    Program program(decoders_[launch.wave_size / 64], launch.code);
    if (!sampled) recent_writes_.start_dispatch(launch.name, launch.order);
    const unsigned host_float_mode = _mm_getcsr();
    Counts counts;
    Extent id;
    const auto more = [&](unsigned axis) {
      return id[axis] < launch.end_group[axis] && !(sampled && counts.workgroups > 0);
    };
    for (id[2] = launch.first_group[2]; more(2); ++id[2]) {
      for (id[1] = launch.first_group[1]; more(1); ++id[1]) {
        for (id[0] = launch.first_group[0]; more(0); ++id[0]) {
          run_workgroup(start_workgroup(launch, id, sampled ? &counts : nullptr, kFirstFiller), program, kernel,
                        counts);
          if (shared_.unwritten_reader != nullptr) check_unwritten_reads(launch, id, program, kernel);
        }
      }
    }
    _mm_setcsr(host_float_mode);
    return counts;
  }

  void note_copy(const void* to, const void* from, uint64_t bytes, const Order& order) {
    const RunningKernel copy("a copy");
    recent_writes_.start_dispatch(copy.name, order);
    if (from != nullptr) recent_writes_.check_load(reinterpret_cast<uint64_t>(from), bytes);
    recent_writes_.note_store(reinterpret_cast<uint64_t>(to), bytes);
  }

  void barrier(const DispatchSet& ended) { recent_writes_.pass_barrier(ended); }

 private:
  // Kernels often read padding and drop it. So the workgroup runs again with other bytes there, and must store the
  // same.
  void check_unwritten_reads(const Launch& launch, const Extent& id, Program& program, RunningKernel& kernel) {
    const std::string reader = shared_.unwritten_reader->text;
    const std::vector<StoreJournal::Entry> outcome = journal_.outcome();
    for (const std::byte filler : kOtherFillers) {
      journal_.undo();
      Counts ignored;
      run_workgroup(start_workgroup(launch, id, nullptr, filler), program, kernel, ignored);
      kernel.wave = nullptr;
      if (journal_.outcome() != outcome)
        report(Hazard::Unwritten,
               "a result depends on shared memory that nothing has written, first read by " + reader);
    }
  }

  std::span<Wave> start_workgroup(const Launch& launch, const Extent& id, Counts* traffic, std::byte filler) {
    Workgroup group{id, launch.threads};
    for (unsigned axis = 0; axis < 3; ++axis) {
      if (launch.last_threads[axis] != 0 && id[axis] + 1 == launch.end_group[axis])
        group.threads[axis] = launch.last_threads[axis];
    }
    if (group.size() == 0 || group.size() > kMostThreads || launch.shared_bytes() > SharedMemory::kMostBytes)
      stop("no workgroup can have this size");
    const bool shares_registers = generation_ == 10 && bit_field(launch.resources[2], 0, 4) != 0;
    const uint32_t count = (group.size() + launch.wave_size - 1) / launch.wave_size;
    shared_.start_workgroup(launch.shared_bytes(), traffic == nullptr, filler);
    journal_.clear();
    for (uint32_t number = 0; number < count; ++number) {
      Wave& wave = waves_[number];
      wave.halves = launch.wave_size / kLanes;
      wave.first_shared_register = shares_registers ? launch.vector_registers() : UINT32_MAX;
      wave.float_mode = bit_field(launch.resources[0], 12, 8);
      wave.state = Wave::State::Running;
      wave.code = launch.code;
      wave.next = 0;
      wave.current = nullptr;
      wave.pending.clear();
      wave.shared = &shared_;
      wave.recent_writes = traffic == nullptr ? &recent_writes_ : nullptr;
      wave.journal = &journal_;
      wave.traffic = traffic;
      set_scalar_registers(wave, generation_, launch, group, number, count);
      set_thread_ids(wave, generation_, group, number * launch.wave_size);
    }
    return std::span(waves_).first(count);
  }

  void run_workgroup(std::span<Wave> waves, Program& program, RunningKernel& kernel, Counts& counts) {
    const auto has_ended = [](const Wave& wave) { return wave.state == Wave::State::Ended; };
    while (!std::ranges::all_of(waves, has_ended)) {
      for (Wave& wave : waves) {
        if (has_ended(wave)) continue;
        kernel.wave = &wave;
        run_to_barrier(wave, program, counts);
        shared_.end_turn();
      }
      shared_.pass_barrier();
    }
    ++counts.workgroups;
  }

  Generation generation_;
  std::array<Decoder, 2> decoders_;
  std::array<Wave, kMostThreads / kLanes> waves_;
  SharedMemory shared_;
  RecentWrites recent_writes_;
  StoreJournal journal_;
};

Gpu::Gpu(const std::string& chip, const std::string& llvm_library)
    : processor_(std::make_unique<Processor>(chip, llvm_library)) {}

Gpu::~Gpu() = default;

Counts Gpu::run(const Launch& launch) { return processor_->dispatch(launch, false); }

Counts Gpu::sample(const Launch& launch) { return processor_->dispatch(launch, true); }

void Gpu::note_copy(const void* to, const void* from, uint64_t bytes, const Order& order) {
  processor_->note_copy(to, from, bytes, order);
}

void Gpu::barrier(const DispatchSet& ended) { processor_->barrier(ended); }

}  // namespace emulator
