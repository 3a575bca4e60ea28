// Instructions on several values in a register: pairs of 16 bits, mixed precision, and dot products.

#include "core/arithmetic.h"
#include "core/lane_op.h"
#include "core/vector_form.h"

namespace emulator {
namespace {

using enum Type;

constexpr uint32_t kHalfSign = 1U << 15;
constexpr uint32_t kSign = 1U << 31;

// What VOP3P says about one source. The text leaves some of it out.
struct Selection {
  Selection(const Assembly& assembly, unsigned source) {
    if (!assembly.is_vop3p()) return;
    low_from_high = bit_field(assembly.word(0), 11 + source, 1) != 0;
    high_from_high =
        (source == 2 ? bit_field(assembly.word(0), 14, 1) : bit_field(assembly.word(1), 27 + source, 1)) != 0;
    negates_low = bit_field(assembly.word(1), 29 + source, 1) != 0;
    negates_high = bit_field(assembly.word(0), 8 + source, 1) != 0;
  }

  bool low_from_high = false;
  bool high_from_high = true;
  bool negates_low = false;
  bool negates_high = false;
};

// A packed instruction is its 16-bit namesake, once for each half.
void build_pair(const LaneOp& op, const Assembly& assembly, Instruction& low) {
  Instruction high;
  build_lane_op(op, assembly, low);
  build_lane_op(op, assembly, high);
  if (low.sources[0].from_other_lanes) assembly.refuse("packed instruction across lanes");
  high.result.shift = 16;
  for (unsigned k = 0; k < op.source_count; ++k) {
    const Selection selection(assembly, k);
    low.sources[k].shift = selection.low_from_high ? 16 : 0;
    low.sources[k].flipped_bits = selection.negates_low ? kHalfSign : 0;
    high.sources[k].shift = selection.high_from_high ? 16 : 0;
    high.sources[k].flipped_bits = selection.negates_high ? kHalfSign : 0;
    // In the short encoding, an inline constant serves both halves.
    const Operand& source = low.sources[k];
    const bool has_literal = bit_field(assembly.word(0), 0, 9) == 255;
    if (!assembly.is_vop3p() && source.kind == Operand::Kind::Constant && !has_literal && assembly.generation() > 10)
      high.sources[k].shift = 0;
  }
  note_modifiers(low);
  note_modifiers(high);
  run_together(low, std::move(high));
}

void define_pairs(Opcodes& opcodes) {
  const auto define = [&](const std::string& name, const std::string& namesake) {
    opcodes.define({name}, [&opcodes, namesake](const Assembly& assembly, Instruction& instruction) {
      build_pair(opcodes.lane_op(namesake, assembly), assembly, instruction);
    });
  };
  for (const std::string stem :
       {"add_f16",     "mul_f16",     "fma_f16",     "fmac_f16",    "min_f16",     "max_f16",    "min_num_f16",
        "max_num_f16", "minimum_f16", "maximum_f16", "mul_lo_u16",  "mad_u16",     "mad_i16",    "min_u16",
        "min_i16",     "max_u16",     "max_i16",     "lshlrev_b16", "lshrrev_b16", "ashrrev_i16"})
    define("v_pk_" + stem, "v_" + stem);
  for (const std::string type : {"u16", "i16"}) {
    define("v_pk_add_" + type, "v_add_nc_" + type);
    define("v_pk_sub_" + type, "v_sub_nc_" + type);
  }
}

// Here the selections mean other things: whether a source is f16, which half it is, neg and abs.
Opcodes::Builder mixed_fma(const Opcodes& opcodes, Type result, unsigned result_shift) {
  return [&opcodes, result, result_shift](const Assembly& assembly, Instruction& instruction) {
    LaneOp op = opcodes.lane_op("v_fma_f32", assembly);
    op.result = result;
    for (unsigned k = 0; k < 3; ++k) op.sources[k] = Selection(assembly, k).high_from_high ? F16 : F32;
    build_lane_op(op, assembly, instruction);
    instruction.result.shift = result_shift;
    for (unsigned k = 0; k < 3; ++k) {
      const Selection selection(assembly, k);
      Operand& source = instruction.sources[k];
      const uint32_t sign = source.type == F16 ? kHalfSign : kSign;
      source.shift = source.type == F16 && selection.low_from_high ? 16 : 0;
      source.flipped_bits = selection.negates_low ? sign : 0;
      source.cleared_bits = selection.negates_high ? sign : 0;
    }
    note_modifiers(instruction);
  };
}

void build_dot(const LaneOp& op, const Assembly& assembly, Instruction& instruction) {
  build_lane_op(op, assembly, instruction);
  if (!assembly.is_vop3p()) return;
  for (unsigned k = 0; k < 2; ++k) {
    const Selection selection(assembly, k);
    Operand& source = instruction.sources[k];
    source.type = Packed;
    source.shift = selection.low_from_high ? 16 : 0;
    source.high_shift = selection.high_from_high ? 16 : 0;
    if (op.result == F32)
      source.flipped_bits = (selection.negates_low ? kHalfSign : 0) | (selection.negates_high ? kSign : 0);
  }
  if (op.result == F32) {
    instruction.sources[2].flipped_bits = Selection(assembly, 2).negates_low ? kSign : 0;
    instruction.sources[2].cleared_bits = Selection(assembly, 2).negates_high ? kSign : 0;
  }
  note_modifiers(instruction);
}

void dot2_of_halves(Wave& wave, const Instruction& instruction) {
  for (unsigned half = 0; half < instruction.halves; ++half) {
    std::array<Row, 3> room;
    const Row& a = read(wave, instruction, 0, half, room[0]);
    const Row& b = read(wave, instruction, 1, half, room[1]);
    Row sum = read(wave, instruction, 2, half, room[2]);
    for (const unsigned shift : {0, 16}) {
      Row x;
      Row y;
      for (unsigned lane = 0; lane < kLanes; ++lane) x[lane] = a[lane] >> shift;
      for (unsigned lane = 0; lane < kLanes; ++lane) y[lane] = b[lane] >> shift;
      widen_halves(x, x);
      widen_halves(y, y);
      for (unsigned lane = 0; lane < kLanes; ++lane)
        sum[lane] = to_bits(from_bits<float>(x[lane]) * from_bits<float>(y[lane]) + from_bits<float>(sum[lane]));
    }
    write(wave, instruction, half, sum);
  }
}

// A and B are int32_t or uint32_t, for fields with or without a sign.
template <unsigned Bits, class A, class B, class Sum>
Sum sum_of_products(A a, B b) {
  Sum sum = 0;
  for (unsigned start = 0; start < 32; start += Bits)
    sum += static_cast<Sum>(extract_bits(a, start, Bits)) * static_cast<Sum>(extract_bits(b, start, Bits));
  return sum;
}

template <unsigned Bits, class A, class B, class Result = int32_t>
void build_integer_dot(const Assembly& assembly, Instruction& instruction) {
  const LaneOp wrapping =
      each_lane([](A a, B b, uint32_t c) { return sum_of_products<Bits, A, B, uint32_t>(a, b) + c; });
  // Only the products of 16-bit fields can overflow by themselves.
  using Sum = std::conditional_t<Bits == 16, int64_t, int32_t>;
  const LaneOp clamping = saturating(each_lane(
      [](A a, B b, Result c) { return saturate<Result>(int64_t{c} + sum_of_products<Bits, A, B, Sum>(a, b)); }));
  build_dot(assembly.has("clamp") ? clamping : wrapping, assembly, instruction);
}

// The neg bits say which sources have signs.
template <unsigned Bits>
void build_dot_of_either_sign(const Assembly& assembly, Instruction& instruction) {
  constexpr std::array kBuilders{build_integer_dot<Bits, uint32_t, uint32_t>,
                                 build_integer_dot<Bits, int32_t, uint32_t>, build_integer_dot<Bits, uint32_t, int32_t>,
                                 build_integer_dot<Bits, int32_t, int32_t>};
  kBuilders[bit_field(assembly.word(1), 29, 2)](assembly, instruction);
}

void define_dots(Opcodes& opcodes) {
  opcodes.define({"v_dot4_i32_i8", "v_dot4c_i32_i8"}, build_integer_dot<8, int32_t, int32_t>);
  opcodes.define({"v_dot4_u32_u8"}, build_integer_dot<8, uint32_t, uint32_t, uint32_t>);
  opcodes.define({"v_dot4_i32_iu8"}, build_dot_of_either_sign<8>);
  opcodes.define({"v_dot8_i32_i4"}, build_integer_dot<4, int32_t, int32_t>);
  opcodes.define({"v_dot8_u32_u4"}, build_integer_dot<4, uint32_t, uint32_t, uint32_t>);
  opcodes.define({"v_dot8_i32_iu4"}, build_dot_of_either_sign<4>);
  opcodes.define({"v_dot2_i32_i16"}, build_integer_dot<16, int32_t, int32_t>);
  opcodes.define({"v_dot2_u32_u16"}, build_integer_dot<16, uint32_t, uint32_t, uint32_t>);

  const auto define = [&](Names names, const LaneOp& op) {
    opcodes.define(names,
                   [op](const Assembly& assembly, Instruction& instruction) { build_dot(op, assembly, instruction); });
  };
  define({"v_dot2_f32_f16", "v_dot2c_f32_f16", "v_dot2acc_f32_f16"}, {dot2_of_halves, F32, {Packed, Packed, F32}, 3});
  define({"v_dot2_f16_f16"}, {dot2_of_halves, F16, {Packed, Packed, F16}, 3});
  define({"v_dot2_f32_bf16", "v_dot2acc_f32_bf16"}, each_lane([](uint32_t a, uint32_t b, float c) {
           return c + bfloat_to_float(a) * bfloat_to_float(b) + bfloat_to_float(a >> 16) * bfloat_to_float(b >> 16);
         }));
}

}  // namespace

void define_packed(Opcodes& opcodes) {
  define_pairs(opcodes);
  opcodes.define({"v_fma_mix_f32"}, mixed_fma(opcodes, F32, 0));
  opcodes.define({"v_fma_mixlo_f16"}, mixed_fma(opcodes, F16, 0));
  opcodes.define({"v_fma_mixhi_f16"}, mixed_fma(opcodes, F16, 16));
  define_dots(opcodes);
}

}  // namespace emulator
