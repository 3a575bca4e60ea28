// Branches, barriers, waits, modes, and the hints that change nothing here.

#include "core/opcodes.h"
#include "core/wave.h"

namespace emulator {
namespace {

// Its operand is the instruction's low 16 bits.
Opcodes::Builder with_immediate(Handler run) {
  return [run](const Assembly& assembly, Instruction& instruction) {
    instruction.run = run;
    instruction.immediate = assembly.immediate16();
  };
}

template <class Condition>
Opcodes::Builder branch_if(Condition /*condition*/) {
  return with_immediate([](Wave& wave, const Instruction& instruction) {
    if (Condition{}(wave)) wave.next += instruction.immediate;
  });
}

void define_jumps(Opcodes& opcodes) {
  opcodes.define({"s_branch"}, branch_if([](const Wave&) { return true; }));
  opcodes.define({"s_cbranch_scc0"}, branch_if([](const Wave& wave) { return wave.scalars[kScc] == 0; }));
  opcodes.define({"s_cbranch_scc1"}, branch_if([](const Wave& wave) { return wave.scalars[kScc] != 0; }));
  opcodes.define({"s_cbranch_execz"}, branch_if([](const Wave& wave) { return wave.exec() == 0; }));
  opcodes.define({"s_cbranch_execnz"}, branch_if([](const Wave& wave) { return wave.exec() != 0; }));
  opcodes.define({"s_cbranch_vccz"}, branch_if([](const Wave& wave) { return wave.mask_at(kVcc) == 0; }));
  opcodes.define({"s_cbranch_vccnz"}, branch_if([](const Wave& wave) { return wave.mask_at(kVcc) != 0; }));
  opcodes.define({"s_getpc_b64"}, [](const Assembly& assembly, Instruction& built) {
    built.result = assembly.result(0);
    built.run = [](Wave& wave, const Instruction& instruction) {
      wave.set_pair(instruction.result.index, wave.code + 4 * uint64_t{wave.next});
    };
  });
  opcodes.define({"s_setpc_b64"}, [](const Assembly& assembly, Instruction& built) {
    built.sources[0] = assembly.source(0);
    built.run = [](Wave& wave, const Instruction& instruction) {
      wave.next = static_cast<uint32_t>(wave.scalar(instruction.sources[0]) - wave.code) / 4;
    };
  });
  // RDNA4 splits a barrier into a signal and a wait. We stop at the wait.
  opcodes.define({"s_barrier", "s_barrier_wait"},
                 with_immediate([](Wave& wave, const Instruction&) { wave.state = Wave::State::AtBarrier; }));
  opcodes.define({"s_endpgm"}, with_immediate([](Wave& wave, const Instruction&) { wave.state = Wave::State::Ended; }));
}

// How many loads of each counter may still be on their way.
struct Wait {
  static constexpr uint32_t kAny = 0xFF;

  uint32_t vector_memory = kAny;
  uint32_t shared_memory = kAny;
  uint32_t scalar_memory = kAny;
};

void wait(Wave& wave, const Instruction& instruction) {
  for (const Counter counter : {Counter::VectorMemory, Counter::SharedMemory, Counter::ScalarMemory})
    wave.pending.wait(counter, bit_field(instruction.immediate, 8 * static_cast<unsigned>(counter), 8));
}

void define_wait(Opcodes& opcodes, Names names, Wait (*decode)(uint32_t word, Generation generation)) {
  opcodes.define(names, [decode](const Assembly& assembly, Instruction& instruction) {
    const Wait left = decode(assembly.word(0), assembly.generation());
    instruction.run = wait;
    instruction.immediate = left.vector_memory | left.shared_memory << 8 | left.scalar_memory << 16;
  });
}

void define_waits(Opcodes& opcodes) {
  // Before RDNA4, shared and scalar memory have one counter.
  define_wait(opcodes, {"s_waitcnt"}, [](uint32_t word, Generation generation) -> Wait {
    if (generation > 10) return {bit_field(word, 10, 6), bit_field(word, 4, 6), bit_field(word, 4, 6)};
    return {bit_field(word, 0, 4) | bit_field(word, 14, 2) << 4, bit_field(word, 8, 6), bit_field(word, 8, 6)};
  });
  define_wait(opcodes, {"s_waitcnt_lgkmcnt"},
              [](uint32_t word, Generation) { return Wait{.shared_memory = word & 63, .scalar_memory = word & 63}; });
  define_wait(opcodes, {"s_wait_loadcnt", "s_waitcnt_vmcnt"},
              [](uint32_t word, Generation) { return Wait{word & 63}; });
  define_wait(opcodes, {"s_wait_dscnt", "s_wait_storecnt_dscnt"},
              [](uint32_t word, Generation) { return Wait{.shared_memory = word & 63}; });
  define_wait(opcodes, {"s_wait_kmcnt"}, [](uint32_t word, Generation) { return Wait{.scalar_memory = word & 31}; });
  define_wait(opcodes, {"s_wait_loadcnt_dscnt"},
              [](uint32_t word, Generation) { return Wait{bit_field(word, 8, 6), word & 63}; });
  define_wait(opcodes, {"s_wait_idle"}, [](uint32_t, Generation) { return Wait{0, 0, 0}; });
  // It loads nothing, but takes a place in the queue.
  opcodes.define({"global_inv"}, [](const Assembly&, Instruction& instruction) {
    instruction.run = [](Wave&, const Instruction&) {};
    instruction.counter = Counter::VectorMemory;
  });
}

// `immediate` is the mask of the bits to set.
void set_mode(Wave& wave, const Instruction& instruction) {
  const auto mask = static_cast<uint32_t>(instruction.immediate);
  wave.float_mode = (wave.float_mode & ~mask) | (wave.scalar(instruction.sources[0]) << std::countr_zero(mask) & mask);
  wave.apply_float_mode();
}

Opcodes::Builder mode_setter(uint32_t mask) {
  return [mask](const Assembly& assembly, Instruction& instruction) {
    instruction.run = set_mode;
    instruction.immediate = mask;
    instruction.sources[0] = assembly.source(0);
  };
}

void build_set_register(const Assembly& assembly, Instruction& instruction) {
  constexpr uint32_t kMode = 1;
  constexpr uint32_t kScratchBaseLow = 20;
  constexpr uint32_t kScratchBaseHigh = 21;
  const uint32_t which = bit_field(assembly.word(0), 0, 6);
  // Each wave's scratch memory is its own here, wherever the driver put it.
  if (which == kScratchBaseLow || which == kScratchBaseHigh) return;
  if (which != kMode) assembly.refuse("hardware register");
  instruction.run = set_mode;
  instruction.immediate = UINT32_MAX >> (31 - bit_field(assembly.word(0), 11, 5)) << bit_field(assembly.word(0), 6, 5);
  instruction.sources[0] = assembly.source(1);
}

void define_hints(Opcodes& opcodes) {
  const auto ignore = [](const Assembly&, Instruction&) {};
  // For the scheduling of instructions.
  opcodes.define({"s_nop", "v_nop", "s_sleep", "s_setprio", "s_clause", "s_delay_alu", "s_wait_alu", "s_waitcnt_depctr",
                  "s_sendmsg", "s_barrier_signal"},
                 ignore);
  // For caches, and for stores, which happen at once here.
  opcodes.define({"s_inst_prefetch", "s_set_inst_prefetch_distance", "s_prefetch_inst", "s_prefetch_inst_pc_rel",
                  "s_prefetch_data", "s_buffer_prefetch_data", "s_dcache_inv", "s_gl1_inv", "buffer_gl0_inv",
                  "buffer_gl1_inv", "global_wb", "global_wbinv", "s_waitcnt_vscnt", "s_wait_storecnt", "s_wait_expcnt",
                  "s_wait_samplecnt", "s_wait_bvhcnt"},
                 ignore);
}

}  // namespace

void define_control(Opcodes& opcodes) {
  define_jumps(opcodes);
  define_waits(opcodes);
  opcodes.define({"s_round_mode"}, mode_setter(0x0F));
  opcodes.define({"s_denorm_mode"}, mode_setter(0xF0));
  opcodes.define({"s_setreg_b32", "s_setreg_imm32_b32"}, build_set_register);
  define_hints(opcodes);
}

}  // namespace emulator
