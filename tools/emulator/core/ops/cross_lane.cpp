// Instructions that move values between lanes, or between a lane and a scalar register.

#include "core/opcodes.h"
#include "core/wave.h"

namespace emulator {
namespace {

// Flags of a permutation, as v_permlane has them in op_sel.
constexpr int kReadsInactiveLanes = 1;
constexpr int kInactiveGivesZero = 2;  // otherwise a lane with an inactive source keeps its value

template <class SourceOf>
void permute(Wave& wave, const Instruction& instruction, const Operand& data, int flags, SourceOf source_of) {
  const uint64_t readable = (flags & kReadsInactiveLanes) != 0 ? UINT64_MAX : wave.exec();
  std::array<Row, 2> results;
  for (unsigned lane = 0; lane < wave.size(); ++lane) {
    const unsigned source = source_of(lane);
    const uint32_t otherwise = (flags & kInactiveGivesZero) != 0 ? 0 : wave.lane(instruction.result.index, lane);
    results[lane / kLanes][lane % kLanes] = (readable >> source & 1) != 0 ? wave.lane(data.index, source) : otherwise;
  }
  for (unsigned half = 0; half < wave.halves; ++half)
    copy_lanes(results[half], wave.exec(half), wave.row(instruction.result.index, half));
}

// Within each row of 16, or with `Across` 16, from the neighbouring row.
template <unsigned Across>
void permute_rows(Wave& wave, const Instruction& instruction) {
  const uint64_t selectors = wave.scalar(instruction.sources[1]) | uint64_t{wave.scalar(instruction.sources[2])} << 32;
  permute(wave, instruction, instruction.sources[0], instruction.immediate,
          [&](unsigned lane) { return ((lane & ~15U) ^ Across) + (selectors >> 4 * (lane & 15) & 15); });
}

template <unsigned Across>
void permute_rows_by_vector(Wave& wave, const Instruction& instruction) {
  permute(wave, instruction, instruction.sources[0], instruction.immediate, [&](unsigned lane) {
    return ((lane & ~15U) ^ Across) + (wave.lane(instruction.sources[1].index, lane) & 15);
  });
}

void swap_halves(Wave& wave, const Instruction& instruction) {
  if (wave.halves == 2)
    permute(wave, instruction, instruction.sources[0], kReadsInactiveLanes,
            [](unsigned lane) { return lane ^ kLanes; });
}

// Each lane gives the address of another. Before RDNA4 it cannot reach the other half of its wave.
template <bool WholeWave, int Flags>
void pull_by_address(Wave& wave, const Instruction& instruction) {
  const unsigned reach = (WholeWave ? wave.size() : kLanes) - 1;
  permute(wave, instruction, instruction.sources[1], Flags, [&](unsigned lane) {
    return (lane & ~reach) | ((wave.lane(instruction.sources[0].index, lane) + instruction.immediate) / 4 & reach);
  });
}

constexpr uint32_t kQuadSwizzle = 0x8000;
constexpr uint32_t kRotatingSwizzle = 0xC000;
constexpr uint32_t kFourierSwizzle = 0xE000;

void swizzle(Wave& wave, const Instruction& instruction) {
  const uint32_t pattern = instruction.immediate;
  const uint32_t kept = bit_field(pattern, 0, 5);
  const uint32_t middle = bit_field(pattern, 5, 5);
  permute(wave, instruction, instruction.sources[0], kInactiveGivesZero, [&](unsigned lane) {
    if (pattern >= kRotatingSwizzle) {
      const unsigned rotated = bit_field(pattern, 10, 1) != 0 ? lane - middle : lane + middle;
      return (lane & (kLanes | kept)) | (rotated & ~kept & 31);
    }
    if (pattern >= kQuadSwizzle) return (lane & ~3U) + bit_field(pattern, 2 * (lane & 3), 2);
    return (lane & kLanes) | (((lane & kept) | middle) ^ bit_field(pattern, 10, 5));
  });
}

void read_lane(Wave& wave, const Instruction& instruction) {
  const unsigned lane = wave.scalar(instruction.sources[1]) & (wave.size() - 1);
  wave.scalars[instruction.result.index] = wave.lane(instruction.sources[0].index, lane);
}

void read_first_lane(Wave& wave, const Instruction& instruction) {
  const unsigned lane = wave.exec() == 0 ? 0 : std::countr_zero(wave.exec());
  wave.scalars[instruction.result.index] = wave.lane(instruction.sources[0].index, lane);
}

void write_lane(Wave& wave, const Instruction& instruction) {
  const unsigned lane = wave.scalar(instruction.sources[1]) & (wave.size() - 1);
  wave.lane(instruction.result.index, lane) = wave.scalar(instruction.sources[0]);
}

template <uint32_t Mask>
void swap_registers(Wave& wave, const Instruction& instruction) {
  const Operand& a = instruction.result;
  const Operand& b = instruction.sources[0];
  for_each_lane(wave.exec(), [&](unsigned lane) {
    const uint32_t difference = (wave.lane(a.index, lane) >> a.shift ^ wave.lane(b.index, lane) >> b.shift) & Mask;
    wave.lane(a.index, lane) ^= difference << a.shift;
    wave.lane(b.index, lane) ^= difference << b.shift;
  });
}

void build(Handler run, const Assembly& assembly, Instruction& instruction) {
  instruction.run = run;
  instruction.result = assembly.result(0);
  for (size_t k = 1; k < assembly.operand_count(); ++k) instruction.sources.at(k - 1) = assembly.source(k);
  if (assembly.name().starts_with("ds_")) {
    instruction.counter = Counter::SharedMemory;
    instruction.immediate = bit_field(assembly.word(0), 0, 16);
  } else {
    instruction.issue_cycles = assembly.halves();
    instruction.immediate = bit_field(assembly.word(0), 11, 2);
  }
}

}  // namespace

void define_cross_lane(Opcodes& opcodes) {
  const auto define = [&](const std::string& name, Handler run) {
    opcodes.define({name},
                   [run](const Assembly& assembly, Instruction& instruction) { build(run, assembly, instruction); });
  };
  define("v_readlane_b32", read_lane);
  define("v_readfirstlane_b32", read_first_lane);
  define("v_writelane_b32", write_lane);
  define("v_swap_b32", swap_registers<UINT32_MAX>);
  define("v_swap_b16", swap_registers<UINT16_MAX>);
  define("v_permlane16_b32", permute_rows<0>);
  define("v_permlanex16_b32", permute_rows<16>);
  define("v_permlane16_var_b32", permute_rows_by_vector<0>);
  define("v_permlanex16_var_b32", permute_rows_by_vector<16>);
  define("v_permlane64_b32", swap_halves);
  define("ds_bpermute_fi_b32", pull_by_address<true, kReadsInactiveLanes>);
  opcodes.define({"ds_bpermute_b32"}, [](const Assembly& assembly, Instruction& instruction) {
    const bool whole_wave = assembly.generation() >= 12;
    build(whole_wave ? pull_by_address<true, kInactiveGivesZero> : pull_by_address<false, kInactiveGivesZero>, assembly,
          instruction);
  });
  opcodes.define({"ds_swizzle_b32"}, [](const Assembly& assembly, Instruction& instruction) {
    build(swizzle, assembly, instruction);
    if (static_cast<uint32_t>(instruction.immediate) >= kFourierSwizzle) assembly.refuse("swizzle");
  });
}

}  // namespace emulator
