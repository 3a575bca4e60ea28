// Vector arithmetic on integers of 16 and 32 bits, and on their bits.

#include "core/arithmetic.h"
#include "core/lane_op.h"

namespace emulator {
namespace {

using Word = uint32_t;

int64_t signed_24(int32_t a) { return extract_bits(a, 0, 24); }
int64_t unsigned_24(Word a) { return a & 0xFFFFFF; }
uint64_t join(Word high, Word low) { return uint64_t{high} << 32 | low; }
Word distance(Word a, Word b) { return std::max(a, b) - std::min(a, b); }

// Selectors 0 to 7 take a byte, 8 to 11 spread the sign of a 16-bit word, 12 gives zeros and the rest give ones.
Word permute_bytes(Word high, Word low, Word selectors) {
  Word result = 0;
  for (unsigned shift = 0; shift < 32; shift += 8) {
    const Word selector = selectors >> shift & 0xFF;
    const Word byte = ((selector & 4) != 0 ? high : low) >> 8 * (selector & 3) & 0xFF;
    const Word sign = (((selector & 2) != 0 ? high : low) >> (15 + 16 * (selector & 1)) & 1) * 0xFF;
    result |= (selector < 8 ? byte : selector < 12 ? sign : selector == 12 ? 0 : 0xFF) << shift;
  }
  return result;
}

// With `Masked`, the bytes that are 0 in `b` do not count.
template <bool Masked>
Word sum_of_byte_distances(Word a, Word b, Word sum) {
  for (unsigned shift = 0; shift < 32; shift += 8) {
    if (!Masked || (b >> shift & 0xFF) != 0) sum += distance(a >> shift & 0xFF, b >> shift & 0xFF);
  }
  return sum;
}

// Defines both the instruction that wraps round and the one with "clamp". `Exact` gives the result in 64 bits.
template <class Result, class... Sources, class Exact>
void define_clampable(Opcodes& opcodes, Names names, Exact /*exact*/) {
  opcodes.define(names, each_lane([](Sources... sources) { return static_cast<Result>(Exact{}(sources...)); }));
  opcodes.define(names,
                 saturating(each_lane([](Sources... sources) { return saturate<Result>(Exact{}(sources...)); })));
}

constexpr auto kMultiplyAdd = [](int64_t a, int64_t b, int64_t c) { return a * b + c; };

// What all four of u16, i16, u32 and i32 have.
template <class T>
void define_for_type(Opcodes& opcodes, const std::string& type) {
  using std::max, std::min;
  define_clampable<T, T, T>(opcodes, {"v_add_nc_" + type}, [](int64_t a, int64_t b) { return a + b; });
  define_clampable<T, T, T>(opcodes, {"v_sub_nc_" + type}, [](int64_t a, int64_t b) { return a - b; });
  opcodes.define({"v_min_" + type}, each_lane([](T a, T b) { return min(a, b); }));
  opcodes.define({"v_max_" + type}, each_lane([](T a, T b) { return max(a, b); }));
  opcodes.define({"v_min3_" + type}, each_lane([](T a, T b, T c) { return min(min(a, b), c); }));
  opcodes.define({"v_max3_" + type}, each_lane([](T a, T b, T c) { return max(max(a, b), c); }));
  opcodes.define({"v_med3_" + type}, each_lane([](T a, T b, T c) { return max(min(a, b), min(max(a, b), c)); }));
  if constexpr (sizeof(T) == 2) {
    using Double = std::conditional_t<std::is_signed_v<T>, int32_t, Word>;
    define_clampable<T, T, T, T>(opcodes, {"v_mad_" + type}, kMultiplyAdd);
    define_clampable<Double, T, T, Double>(opcodes, {"v_mad_" + type.substr(0, 1) + "32_" + type}, kMultiplyAdd);
  } else {
    opcodes.define({"v_minmax_" + type}, each_lane([](T a, T b, T c) { return max(min(a, b), c); }));
    opcodes.define({"v_maxmin_" + type}, each_lane([](T a, T b, T c) { return min(max(a, b), c); }));
    opcodes.define({"v_bfe_" + type},
                   each_lane([](T a, Word start, Word width) { return extract_bits(a, start & 31, width & 31); }));
  }
}

void define_products_and_sums(Opcodes& opcodes) {
  define_clampable<Word, Word, Word>(opcodes, {"v_subrev_nc_u32"}, [](int64_t a, int64_t b) { return b - a; });
  opcodes.define({"v_add3_u32"}, each_lane([](Word a, Word b, Word c) { return a + b + c; }));
  opcodes.define({"v_mul_lo_u32"}, each_lane([](Word a, Word b) { return a * b; }));
  opcodes.define({"v_mul_lo_u16"}, each_lane([](uint16_t a, uint16_t b) -> uint16_t { return Word{a} * b; }));
  opcodes.define({"v_mul_hi_u32"}, each_lane([](Word a, Word b) -> Word { return uint64_t{a} * b >> 32; }));
  opcodes.define({"v_mul_hi_i32"}, each_lane([](int32_t a, int32_t b) -> Word { return int64_t{a} * b >> 32; }));
  opcodes.define({"v_mul_u32_u24"}, each_lane([](Word a, Word b) -> Word { return unsigned_24(a) * unsigned_24(b); }));
  opcodes.define({"v_mul_i32_i24"}, each_lane([](Word a, Word b) -> Word { return signed_24(a) * signed_24(b); }));
  opcodes.define({"v_mul_hi_u32_u24"},
                 each_lane([](Word a, Word b) -> Word { return unsigned_24(a) * unsigned_24(b) >> 32; }));
  opcodes.define({"v_mul_hi_i32_i24"},
                 each_lane([](Word a, Word b) -> Word { return signed_24(a) * signed_24(b) >> 32; }));
  opcodes.define({"v_mad_u32_u24"},
                 each_lane([](Word a, Word b, Word c) -> Word { return unsigned_24(a) * unsigned_24(b) + c; }));
  opcodes.define({"v_mad_i32_i24"},
                 each_lane([](Word a, Word b, Word c) -> Word { return signed_24(a) * signed_24(b) + c; }));
  opcodes.define({"v_sad_u32"}, each_lane([](Word a, Word b, Word c) { return distance(a, b) + c; }));
  opcodes.define({"v_sad_u8"}, each_lane([](Word a, Word b, Word c) { return sum_of_byte_distances<false>(a, b, c); }));
  opcodes.define({"v_msad_u8"}, each_lane([](Word a, Word b, Word c) { return sum_of_byte_distances<true>(a, b, c); }));
}

void define_logic(Opcodes& opcodes) {
  const auto define_both_widths = [&](const std::string& stem, const LaneOp& op) {
    opcodes.define({stem + "_b32"}, op);
    opcodes.define({stem + "_b16"}, with_types(op, Type::B16, {Type::B16, Type::B16}));
  };
  define_both_widths("v_and", each_lane([](Word a, Word b) { return a & b; }));
  define_both_widths("v_or", each_lane([](Word a, Word b) { return a | b; }));
  define_both_widths("v_xor", each_lane([](Word a, Word b) { return a ^ b; }));
  define_both_widths("v_not", each_lane([](Word a) { return ~a; }));
  opcodes.define({"v_xnor_b32"}, each_lane([](Word a, Word b) { return ~(a ^ b); }));
  opcodes.define({"v_or3_b32"}, each_lane([](Word a, Word b, Word c) { return a | b | c; }));
  opcodes.define({"v_xor3_b32"}, each_lane([](Word a, Word b, Word c) { return a ^ b ^ c; }));
  opcodes.define({"v_and_or_b32"}, each_lane([](Word a, Word b, Word c) { return (a & b) | c; }));
  opcodes.define({"v_xad_u32"}, each_lane([](Word a, Word b, Word c) { return (a ^ b) + c; }));
  opcodes.define({"v_bfi_b32"}, each_lane([](Word mask, Word a, Word b) { return (mask & a) | (~mask & b); }));
  opcodes.define({"v_bfm_b32"},
                 each_lane([](Word width, Word start) { return ((1U << (width & 31)) - 1) << (start & 31); }));
  opcodes.define({"v_bfrev_b32"}, each_lane([](Word a) { return reverse_bits(a); }));
  opcodes.define({"v_bcnt_u32_b32"}, each_lane([](Word a, Word sum) { return std::popcount(a) + sum; }));
  opcodes.define({"v_ffbl_b32", "v_ctz_i32_b32"}, each_lane([](Word a) { return lowest_one(a); }));
  opcodes.define({"v_ffbh_u32", "v_clz_i32_u32"}, each_lane([](Word a) { return zeros_above_highest_one(a); }));
  opcodes.define({"v_ffbh_i32", "v_cls_i32"}, each_lane([](int32_t a) { return leading_sign_bits(a); }));
}

void define_shifts(Opcodes& opcodes) {
  opcodes.define({"v_lshlrev_b32"}, each_lane([](Word by, Word a) { return a << (by & 31); }));
  opcodes.define({"v_lshrrev_b32"}, each_lane([](Word by, Word a) { return a >> (by & 31); }));
  opcodes.define({"v_ashrrev_i32"}, each_lane([](Word by, int32_t a) { return a >> (by & 31); }));
  opcodes.define({"v_lshlrev_b16"}, each_lane([](uint16_t by, uint16_t a) -> uint16_t { return a << (by & 15); }));
  opcodes.define({"v_lshrrev_b16"}, each_lane([](uint16_t by, uint16_t a) -> uint16_t { return a >> (by & 15); }));
  opcodes.define({"v_ashrrev_i16"}, each_lane([](uint16_t by, int16_t a) -> int16_t { return a >> (by & 15); }));
  opcodes.define({"v_lshl_add_u32"}, each_lane([](Word a, Word by, Word c) { return (a << (by & 31)) + c; }));
  opcodes.define({"v_add_lshl_u32"}, each_lane([](Word a, Word b, Word by) { return (a + b) << (by & 31); }));
  opcodes.define({"v_lshl_or_b32"}, each_lane([](Word a, Word by, Word c) { return a << (by & 31) | c; }));
  opcodes.define({"v_alignbit_b32"},
                 each_lane([](Word a, Word b, Word by) -> Word { return join(a, b) >> (by & 31); }));
  opcodes.define({"v_alignbyte_b32"},
                 each_lane([](Word a, Word b, Word by) -> Word { return join(a, b) >> 8 * (by & 3); }));
  opcodes.define({"v_perm_b32"},
                 each_lane([](Word a, Word b, Word selectors) { return permute_bytes(a, b, selectors); }));
}

}  // namespace

void define_integer(Opcodes& opcodes) {
  define_for_type<uint16_t>(opcodes, "u16");
  define_for_type<int16_t>(opcodes, "i16");
  define_for_type<uint32_t>(opcodes, "u32");
  define_for_type<int32_t>(opcodes, "i32");
  define_products_and_sums(opcodes);
  define_logic(opcodes);
  define_shifts(opcodes);
}

}  // namespace emulator
