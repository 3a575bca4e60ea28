// Vector instructions that take a bit for each lane from a scalar mask: selection, carries, and counting lanes.

#include "core/vector_access.h"
#include "core/vector_form.h"

namespace emulator {
namespace {

constexpr unsigned kMaskSource = 2;

uint32_t mask_for(const Wave& wave, const Instruction& instruction, unsigned half) {
  return wave.scalar_pair(instruction.sources[kMaskSource]) >> kLanes * half;
}

void select(Wave& wave, const Instruction& instruction) {
  for (unsigned half = 0; half < instruction.halves; ++half) {
    std::array<Row, 2> room;
    Row result = read(wave, instruction, 0, half, room[0]);
    copy_lanes(read(wave, instruction, 1, half, room[1]), mask_for(wave, instruction, half), result);
    write(wave, instruction, half, result);
  }
}

Opcodes::Builder selection_of(Type type) {
  return [type](const Assembly& assembly, Instruction& instruction) {
    build_lane_op({select, type, {type, type}, 2}, assembly, instruction);
    const bool named = assembly.operand_count() > 3;
    instruction.sources[kMaskSource] =
        named ? assembly.source(3) : Operand{.kind = Operand::Kind::Scalar, .index = kVcc};
  };
}

enum class Sum { Add, Subtract, SubtractReversed };

template <Sum Kind>
void add_with_carry(Wave& wave, const Instruction& instruction) {
  const bool saturates = instruction.immediate != 0;
  uint64_t carries = 0;
  for (unsigned half = 0; half < instruction.halves; ++half) {
    std::array<Row, 2> room;
    const Row& a = read(wave, instruction, Kind == Sum::SubtractReversed ? 1 : 0, half, room[0]);
    const Row& b = read(wave, instruction, Kind == Sum::SubtractReversed ? 0 : 1, half, room[1]);
    const uint32_t carries_in = mask_for(wave, instruction, half);
    Row result;
    const uint32_t carries_out = lanes_where([&](unsigned lane) {
      const uint64_t change = uint64_t{b[lane]} + ((carries_in & kLaneBits[lane]) != 0 ? 1 : 0);
      const uint64_t exact = Kind == Sum::Add ? a[lane] + change : a[lane] - change;
      const bool carry = exact >> 32 != 0;
      result[lane] = !(saturates && carry) ? static_cast<uint32_t>(exact) : Kind == Sum::Add ? UINT32_MAX : 0;
      return carry;
    });
    carries |= uint64_t{carries_out & written_lanes(wave, instruction, half)} << kLanes * half;
    write(wave, instruction, half, result);
  }
  wave.set_mask(instruction.mask_result.index, carries);
}

template <Sum Kind>
void build_carry(const Assembly& assembly, Instruction& instruction) {
  if (assembly.modifier("dst_sel").value_or("DWORD") != "DWORD") assembly.refuse("field of a result");
  instruction.result = assembly.result(0);
  instruction.mask_result = assembly.result(1);
  instruction.immediate = assembly.has("clamp") ? 1 : 0;
  build_vector_sources({add_with_carry<Kind>, Type::B32, {}, 2}, 2, assembly, instruction);
  if (assembly.operand_count() > 4) instruction.sources[kMaskSource] = assembly.source(4);
}

// Adds the number of a mask's bits below each lane's own. The source is the mask's low or high word.
template <unsigned MaskHalf>
void count_lanes_below(Wave& wave, const Instruction& instruction) {
  for (unsigned half = 0; half < instruction.halves; ++half) {
    std::array<Row, 2> room;
    const Row& masks = read(wave, instruction, 0, half, room[0]);
    Row result = read(wave, instruction, 1, half, room[1]);
    for (unsigned lane = 0; lane < kLanes && half >= MaskHalf; ++lane)
      result[lane] += std::popcount(masks[lane] & (half == MaskHalf ? kLaneBits[lane] - 1 : kAllLanes));
    write(wave, instruction, half, result);
  }
}

}  // namespace

void define_lane_masks(Opcodes& opcodes) {
  opcodes.define({"v_cndmask_b32"}, selection_of(Type::B32));
  opcodes.define({"v_cndmask_b16"}, selection_of(Type::B16));
  opcodes.define({"v_add_co_u32", "v_add_co_ci_u32"}, build_carry<Sum::Add>);
  opcodes.define({"v_sub_co_u32", "v_sub_co_ci_u32"}, build_carry<Sum::Subtract>);
  opcodes.define({"v_subrev_co_u32", "v_subrev_co_ci_u32"}, build_carry<Sum::SubtractReversed>);
  opcodes.define({"v_mbcnt_lo_u32_b32"}, LaneOp{count_lanes_below<0>, Type::B32, {}, 2});
  opcodes.define({"v_mbcnt_hi_u32_b32"}, LaneOp{count_lanes_below<1>, Type::B32, {}, 2});
}

}  // namespace emulator
