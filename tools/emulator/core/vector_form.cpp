#include "core/vector_form.h"

#include "core/vector_access.h"

namespace emulator {
namespace {

using Kind = Operand::Kind;

constexpr uint32_t kLiteralCode = 255;

// The bits of VOP3 that choose the high half of each source, and then of the result.
bool selects_high_half(const Assembly& assembly, unsigned operand) {
  return assembly.is_vop3() && bit_field(assembly.word(0), 11 + operand, 1) != 0;
}

// RDNA2's sub-dword addressing: "BYTE_2", "WORD_1" or "DWORD".
void select_field(std::optional<std::string_view> selection, Operand& operand) {
  if (!selection || *selection == "DWORD") return;
  operand.width = selection->starts_with("BYTE") ? 8 : 16;
  operand.shift = (selection->back() - '0') * operand.width;
}

std::optional<int> source_lane(const Assembly& assembly, int lane) {
  // A list such as "[1,0,3,2]".
  const auto listed = [&](std::string_view key, int group) {
    return lane - lane % group + (*assembly.modifier(key))[1 + 2 * (lane % group)] - '0';
  };
  if (assembly.has("quad_perm")) return listed("quad_perm", 4);
  if (assembly.has("dpp8")) return listed("dpp8", 8);
  if (assembly.has("row_shl")) return lane + assembly.number("row_shl");
  if (assembly.has("row_shr")) return lane - assembly.number("row_shr");
  if (assembly.has("row_ror")) return (lane - assembly.number("row_ror")) & 15;
  if (assembly.has("row_mirror")) return 15 - lane;
  if (assembly.has("row_half_mirror")) return lane ^ 7;
  if (assembly.has("row_share")) return assembly.number("row_share");
  if (assembly.has("row_xmask")) return lane ^ assembly.number("row_xmask");
  return std::nullopt;
}

void build_lane_pattern(const Assembly& assembly, Instruction& instruction) {
  if (!assembly.has("row_mask") && !assembly.has("dpp8")) return;
  LanePattern& pattern = instruction.lanes;
  for (int lane = 0; lane < 16; ++lane) {
    const std::optional<int> source = source_lane(assembly, lane);
    if (!source) assembly.refuse("pattern of lanes");
    pattern.sources[lane] = *source >= 0 && *source < 16 ? *source : LanePattern::kNoLane;
  }
  const int rows = assembly.number("row_mask", 15);
  const int banks = assembly.number("bank_mask", 15);
  pattern.written_lanes = 0;
  for (unsigned lane = 0; lane < 64; ++lane)
    pattern.written_lanes |= static_cast<uint64_t>(rows >> lane / 16 & banks >> lane / 4 % 4 & 1) << lane;
  pattern.reads_inactive_lanes = assembly.number("fi") != 0;
  pattern.missing_is_zero = assembly.has("bound_ctrl") || assembly.has("dpp8");
  instruction.sources[0].from_other_lanes = true;
}

void build_result(const LaneOp& op, const Assembly& assembly, Instruction& instruction) {
  Operand& result = instruction.result = assembly.result(0, op.result);
  if (has_16_bits(op.result) && selects_high_half(assembly, 3)) result.shift = 16;
  if (assembly.has("dst_sel")) {
    select_field(assembly.modifier("dst_sel"), result);
    result.clears_rest = assembly.modifier("dst_unused") != "UNUSED_PRESERVE";
    result.extends_sign = assembly.modifier("dst_unused") == "UNUSED_SEXT";
  }
  const bool is_float = op.result == Type::F32 || op.result == Type::F16;
  if (assembly.has("clamp") && !is_float && !op.saturates) assembly.refuse("saturating instruction");
  instruction.clamps = is_float && assembly.has("clamp");
  instruction.output_scale = static_cast<float>(assembly.number("mul", 1)) / assembly.number("div", 1);
}

void copy_register(Wave& wave, const Instruction& instruction) {
  for (unsigned half = 0; half < instruction.halves; ++half) {
    Row row = wave.row(instruction.sources[0].index, half);
    write(wave, instruction, half, row);
  }
}

bool reads(const Instruction& reader, const Operand& result) {
  for (const Operand& source : reader.sources) {
    const bool other_half = result.width == 16 && result.shift == 0 && source.shift == 16;
    if (source.kind == Kind::Vector && source.index == result.index && !other_half) return true;
  }
  return false;
}

}  // namespace

void build_lane_op(const LaneOp& op, const Assembly& assembly, Instruction& instruction) {
  build_result(op, assembly, instruction);
  build_vector_sources(op, 1, assembly, instruction);
  if (instruction.result.kind == Kind::Scalar) instruction.halves = 1;
}

void build_vector_sources(const LaneOp& op, size_t first_position, const Assembly& assembly, Instruction& instruction) {
  instruction.run = op.run;
  instruction.halves = assembly.halves();
  instruction.issue_cycles = assembly.name().starts_with("v_") ? assembly.halves() : 0;
  for (unsigned k = 0; k < op.source_count; ++k) {
    Operand& source = instruction.sources[k];
    if (first_position + k == assembly.operand_count()) {
      source = assembly.source(0, op.sources[k]);
      source.shift = instruction.result.shift;
      break;
    }
    source = assembly.source(first_position + k, op.sources[k]);
    // The text drops the half of a literal that a 16-bit operand would not usually read.
    const bool long_form = assembly.is_vop3() || assembly.is_vop3p();
    const bool wide = source.type == Type::B64 || source.type == Type::F64;
    if (long_form && !wide && bit_field(assembly.word(1), 9 * k, 9) == kLiteralCode) source.constant = assembly.word(2);
    if (has_16_bits(source.type) && selects_high_half(assembly, k)) source.shift = 16;
    if (k < 2) select_field(assembly.modifier(k == 0 ? "src0_sel" : "src1_sel"), source);
  }
  build_lane_pattern(assembly, instruction);
  note_modifiers(instruction);
}

void note_modifiers(Instruction& instruction) {
  const auto is_whole = [](const Operand& operand) {
    return operand.shift == 0 && operand.width == 32 && operand.type != Type::F16;
  };
  for (Operand& source : instruction.sources) {
    source.plain = is_whole(source) && source.high_shift == 16 && !source.from_other_lanes &&
                   (source.cleared_bits | source.flipped_bits) == 0;
  }
  instruction.result.plain = is_whole(instruction.result) && instruction.result.kind == Kind::Vector &&
                             !instruction.clamps && instruction.output_scale == 1 &&
                             !instruction.sources[0].from_other_lanes;
}

void run_together(Instruction& first, Instruction second) {
  if (reads(second, first.result)) {
    Instruction& copy = *(second.partner = std::make_unique<Instruction>());
    copy.run = copy_register;
    copy.halves = first.halves;
    copy.result = first.result;
    copy.result.type = Type::B32;
    copy.sources[0] = {.kind = Kind::Vector, .index = kSpareRegister};
    note_modifiers(copy);
    first.result.index = kSpareRegister;
  }
  first.partner = std::make_unique<Instruction>(std::move(second));
}

}  // namespace emulator
