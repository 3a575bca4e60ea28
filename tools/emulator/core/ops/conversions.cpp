// Moves, conversions between types, and packing.

#include "core/arithmetic.h"
#include "core/lane_op.h"
#include "core/vector_form.h"

namespace emulator {
namespace {

using enum Type;

uint32_t pack(uint32_t low, uint32_t high) { return (low & 0xFFFF) | high << 16; }

template <unsigned Byte>
LaneOp byte_to_float() {
  return each_lane([](uint32_t a) -> float { return a >> 8 * Byte & 0xFF; });
}

// Maps -1 to 1, or 0 to 1, onto all of T.
template <class T>
T normalised(float a) {
  return to_integer<T>(__builtin_roundevenf(std::max(a, -1.F) * std::numeric_limits<T>::max()));
}

void define_moves(Opcodes& opcodes) {
  const LaneOp move = each_lane([](uint32_t a) { return a; });
  opcodes.define({"v_mov_b32"}, move);
  opcodes.define({"v_mov_b16"}, with_types(move, B16, {B16}));
  opcodes.define({"v_cvt_f32_f16", "s_cvt_f32_f16"}, with_types(move, F32, {F16}));
  opcodes.define({"v_cvt_f16_f32", "s_cvt_f16_f32"}, with_types(move, F16, {F32}));
  opcodes.define({"s_cvt_hi_f32_f16"}, [move](const Assembly& assembly, Instruction& instruction) {
    build_lane_op(with_types(move, F32, {F16}), assembly, instruction);
    instruction.sources[0].shift = 16;
  });
  opcodes.define({"v_cvt_u32_u16"}, each_lane([](uint16_t a) -> uint32_t { return a; }));
  opcodes.define({"v_cvt_i32_i16"}, each_lane([](int16_t a) -> int32_t { return a; }));
}

void define_integers_and_floats(Opcodes& opcodes) {
  opcodes.define({"v_cvt_f32_i32", "s_cvt_f32_i32"}, each_lane([](int32_t a) -> float { return a; }));
  opcodes.define({"v_cvt_f32_u32", "s_cvt_f32_u32"}, each_lane([](uint32_t a) -> float { return a; }));
  opcodes.define({"v_cvt_f16_i16"}, in_f16(each_lane([](int16_t a) -> float { return a; })));
  opcodes.define({"v_cvt_f16_u16"}, in_f16(each_lane([](uint16_t a) -> float { return a; })));
  opcodes.define({"v_cvt_f32_ubyte0"}, byte_to_float<0>());
  opcodes.define({"v_cvt_f32_ubyte1"}, byte_to_float<1>());
  opcodes.define({"v_cvt_f32_ubyte2"}, byte_to_float<2>());
  opcodes.define({"v_cvt_f32_ubyte3"}, byte_to_float<3>());
  opcodes.define({"v_cvt_off_f32_i4"}, each_lane([](int32_t a) { return extract_bits(a, 0, 4) / 16.F; }));

  opcodes.define({"v_cvt_i32_f32", "s_cvt_i32_f32"}, each_lane([](float a) { return to_integer<int32_t>(a); }));
  opcodes.define({"v_cvt_u32_f32", "s_cvt_u32_f32"}, each_lane([](float a) { return to_integer<uint32_t>(a); }));
  opcodes.define({"v_cvt_i16_f16"}, in_f16(each_lane([](float a) { return to_integer<int16_t>(a); })));
  opcodes.define({"v_cvt_u16_f16"}, in_f16(each_lane([](float a) { return to_integer<uint16_t>(a); })));
  opcodes.define({"v_cvt_flr_i32_f32", "v_cvt_floor_i32_f32"},
                 each_lane([](float a) { return to_integer<int32_t>(std::floor(a)); }));
  opcodes.define({"v_cvt_rpi_i32_f32", "v_cvt_nearest_i32_f32"},
                 each_lane([](float a) { return to_integer<int32_t>(std::floor(a + 0.5F)); }));
}

void define_packing(Opcodes& opcodes) {
  opcodes.define({"v_pack_b32_f16"},
                 with_types(each_lane([](uint32_t a, uint32_t b) { return pack(a, b); }), B32, {RawF16, RawF16}));
  opcodes.define({"v_cvt_pkrtz_f16_f32", "v_cvt_pk_rtz_f16_f32", "s_cvt_pk_rtz_f16_f32"},
                 each_lane([](float a, float b) {
                   return pack(float_to_half<_MM_FROUND_TO_ZERO>(a), float_to_half<_MM_FROUND_TO_ZERO>(b));
                 }));
  opcodes.define({"v_cvt_pk_u16_u32"},
                 each_lane([](uint32_t a, uint32_t b) { return pack(saturate<uint16_t>(a), saturate<uint16_t>(b)); }));
  opcodes.define({"v_cvt_pk_i16_i32"},
                 each_lane([](int32_t a, int32_t b) { return pack(saturate<int16_t>(a), saturate<int16_t>(b)); }));
  opcodes.define({"v_cvt_pk_u16_f32"},
                 each_lane([](float a, float b) { return pack(to_integer<uint16_t>(a), to_integer<uint16_t>(b)); }));
  opcodes.define({"v_cvt_pk_i16_f32"},
                 each_lane([](float a, float b) { return pack(to_integer<int16_t>(a), to_integer<int16_t>(b)); }));
  opcodes.define({"v_cvt_pknorm_u16_f32", "v_cvt_pk_norm_u16_f32"},
                 each_lane([](float a, float b) { return pack(normalised<uint16_t>(a), normalised<uint16_t>(b)); }));
  opcodes.define({"v_cvt_pknorm_i16_f32", "v_cvt_pk_norm_i16_f32"},
                 each_lane([](float a, float b) { return pack(normalised<int16_t>(a), normalised<int16_t>(b)); }));
  opcodes.define({"v_cvt_pk_u8_f32"}, each_lane([](float a, uint32_t byte, uint32_t into) {
                   const unsigned shift = 8 * (byte & 3);
                   return (into & ~(0xFFU << shift)) | uint32_t{to_integer<uint8_t>(__builtin_roundevenf(a))} << shift;
                 }));
  opcodes.define({"v_sat_pk_u8_i16"}, each_lane([](int32_t a) -> uint16_t {
                   return saturate<uint8_t>(static_cast<int16_t>(a)) | saturate<uint8_t>(a >> 16) << 8;
                 }));
}

}  // namespace

void define_conversions(Opcodes& opcodes) {
  define_moves(opcodes);
  define_integers_and_floats(opcodes);
  define_packing(opcodes);
}

}  // namespace emulator
