// The scalar unit's integer arithmetic. Each instruction is a lambda of the condition code and its sources.

#include "core/arithmetic.h"
#include "core/lane_op.h"

namespace emulator {
namespace {

using Word = uint32_t;
using Scc = uint32_t&;

template <class T>
T source_as(const Wave& wave, const Operand& source) {
  return static_cast<T>(sizeof(T) == 8 ? wave.scalar_pair(source) : wave.scalar(source));
}

template <class T>
void store(Wave& wave, unsigned index, T value) {
  if constexpr (sizeof(T) == 8) {
    wave.set_pair(index, value);
  } else {
    wave.scalars[index] = value;
  }
}

template <class Function, class... Sources>
void run_scalar(Wave& wave, const Instruction& instruction) {
  [&]<size_t... K>(std::index_sequence<K...>) {
    store(wave, instruction.result.index,
          Function{}(wave.scalars[kScc], source_as<Sources>(wave, instruction.sources[K])...));
  }(std::index_sequence_for<Sources...>());
}

// If the sources are one too few, the result's old value is the last.
Opcodes::Builder builder_of(Handler run, const std::vector<Type>& types, bool has_result) {
  return [=](const Assembly& assembly, Instruction& instruction) {
    instruction.run = run;
    if (has_result) instruction.result = assembly.result(0);
    for (size_t k = 0; k < types.size(); ++k)
      instruction.sources[k] = assembly.source((k + (has_result ? 1 : 0)) % assembly.operand_count(), types[k]);
  };
}

template <class Function, class Result, class... Sources>
Opcodes::Builder builder_of(Result (Function::* /*call*/)(Scc, Sources...) const, bool has_result) {
  return builder_of(run_scalar<Function, Sources...>, {type_of<Sources>()...}, has_result);
}

template <class Function>
void define(Opcodes& opcodes, Names names, Function /*function*/, bool has_result = true) {
  opcodes.define(names, builder_of(&Function::operator(), has_result));
}

// Most instructions set the condition code to whether their result is other than 0.
template <class T>
T tested(Scc scc, T result) {
  scc = result != 0;
  return result;
}

Word with_carry(Scc scc, uint64_t exact) {
  scc = exact >> 32 != 0;
  return exact;
}

Word with_overflow(Scc scc, int64_t exact) {
  scc = exact != static_cast<int32_t>(exact);
  return exact;
}

// Changes EXEC, and keeps its old value (saveexec) or its new one (wrexec).
template <class T, class Logic, bool KeepsOld>
void change_exec(Wave& wave, const Instruction& instruction) {
  const auto old = static_cast<T>(wave.pair_at(kExec));
  const T changed = tested<T>(wave.scalars[kScc], Logic{}(source_as<T>(wave, instruction.sources[0]), old));
  store(wave, kExec, changed);
  store(wave, instruction.result.index, KeepsOld ? old : changed);
}

template <class T, class Logic>
void define_logic(Opcodes& opcodes, Names stems, Logic /*logic*/) {
  const std::string bits = std::to_string(8 * sizeof(T));
  for (const std::string& stem : stems) {
    const auto named = [&](const char* kind) { return ("s_" + stem).append(kind).append("_b").append(bits); };
    define(opcodes, {named("")}, [](Scc scc, T a, T b) { return tested<T>(scc, Logic{}(a, b)); });
    opcodes.define({named("_saveexec")}, builder_of(change_exec<T, Logic, true>, {type_of<T>()}, true));
    opcodes.define({named("_wrexec")}, builder_of(change_exec<T, Logic, false>, {type_of<T>()}, true));
  }
}

template <class T>
void define_bitwise(Opcodes& opcodes) {
  using Signed = std::make_signed_t<T>;
  static constexpr unsigned kLastBit = 8 * sizeof(T) - 1;
  const std::string bits = std::to_string(8 * sizeof(T));
  define_logic<T>(opcodes, {"and"}, [](T a, T b) { return a & b; });
  define_logic<T>(opcodes, {"or"}, [](T a, T b) { return a | b; });
  define_logic<T>(opcodes, {"xor"}, [](T a, T b) { return a ^ b; });
  define_logic<T>(opcodes, {"nand"}, [](T a, T b) { return ~(a & b); });
  define_logic<T>(opcodes, {"nor"}, [](T a, T b) { return ~(a | b); });
  define_logic<T>(opcodes, {"xnor"}, [](T a, T b) { return ~(a ^ b); });
  define_logic<T>(opcodes, {"andn1", "and_not0"}, [](T a, T b) { return ~a & b; });
  define_logic<T>(opcodes, {"andn2", "and_not1"}, [](T a, T b) { return a & ~b; });
  define_logic<T>(opcodes, {"orn1", "or_not0"}, [](T a, T b) { return ~a | b; });
  define_logic<T>(opcodes, {"orn2", "or_not1"}, [](T a, T b) { return a | ~b; });

  define(opcodes, {"s_mov_b" + bits}, [](Scc, T a) { return a; });
  define(opcodes, {"s_cselect_b" + bits, "s_cmov_b" + bits}, [](Scc scc, T a, T b) { return scc != 0 ? a : b; });
  define(opcodes, {"s_not_b" + bits}, [](Scc scc, T a) { return tested<T>(scc, ~a); });
  define(opcodes, {"s_lshl_b" + bits}, [](Scc scc, T a, Word by) { return tested<T>(scc, a << (by & kLastBit)); });
  define(opcodes, {"s_lshr_b" + bits}, [](Scc scc, T a, Word by) { return tested<T>(scc, a >> (by & kLastBit)); });
  define(opcodes, {"s_ashr_i" + bits}, [](Scc scc, Signed a, Word by) { return tested<T>(scc, a >> (by & kLastBit)); });
  define(opcodes, {"s_bfe_u" + bits},
         [](Scc scc, T a, Word field) { return tested(scc, extract_bits(a, field & kLastBit, field >> 16 & 127)); });
  define(opcodes, {"s_bfe_i" + bits}, [](Scc scc, Signed a, Word field) {
    return tested(scc, extract_bits(a, field & kLastBit, field >> 16 & 127));
  });
  define(opcodes, {"s_bfm_b" + bits},
         [](Scc, Word width, Word start) { return ((T{1} << (width & kLastBit)) - 1) << (start & kLastBit); });
  define(opcodes, {"s_bitset0_b" + bits}, [](Scc, Word bit, T old) { return old & ~(T{1} << (bit & kLastBit)); });
  define(opcodes, {"s_bitset1_b" + bits}, [](Scc, Word bit, T old) { return old | T{1} << (bit & kLastBit); });
  define(
      opcodes, {"s_bitcmp0_b" + bits}, [](Scc scc, T a, Word bit) { return scc = ~a >> (bit & kLastBit) & 1; }, false);
  define(
      opcodes, {"s_bitcmp1_b" + bits}, [](Scc scc, T a, Word bit) { return scc = a >> (bit & kLastBit) & 1; }, false);
  define(opcodes, {"s_brev_b" + bits}, [](Scc, T a) { return reverse_bits(a); });
  define(opcodes, {"s_bcnt0_i32_b" + bits}, [](Scc scc, T a) { return tested(scc, std::popcount<T>(~a)); });
  define(opcodes, {"s_bcnt1_i32_b" + bits}, [](Scc scc, T a) { return tested(scc, std::popcount(a)); });
  define(opcodes, {"s_ff1_i32_b" + bits, "s_ctz_i32_b" + bits}, [](Scc, T a) { return lowest_one(a); });
  define(opcodes, {"s_flbit_i32_b" + bits, "s_clz_i32_u" + bits}, [](Scc, T a) { return zeros_above_highest_one(a); });
  define(opcodes, {"s_wqm_b" + bits}, [](Scc scc, T a) {
    constexpr T kFirstOfEachQuad = ~T{0} / 15;
    return tested<T>(scc, ((a | a >> 1 | a >> 2 | a >> 3) & kFirstOfEachQuad) * 15);
  });
}

template <unsigned Shift>
void define_shifted_sum(Opcodes& opcodes) {
  define(opcodes, {"s_lshl" + std::to_string(Shift) + "_add_u32"},
         [](Scc scc, Word a, Word b) { return with_carry(scc, (uint64_t{a} << Shift) + b); });
}

void define_sums(Opcodes& opcodes) {
  define(opcodes, {"s_add_u32", "s_add_co_u32"},
         [](Scc scc, Word a, Word b) { return with_carry(scc, uint64_t{a} + b); });
  define(opcodes, {"s_sub_u32", "s_sub_co_u32"},
         [](Scc scc, Word a, Word b) { return with_carry(scc, uint64_t{a} - b); });
  define(opcodes, {"s_addc_u32", "s_add_co_ci_u32"},
         [](Scc scc, Word a, Word b) { return with_carry(scc, uint64_t{a} + b + scc); });
  define(opcodes, {"s_subb_u32", "s_sub_co_ci_u32"},
         [](Scc scc, Word a, Word b) { return with_carry(scc, uint64_t{a} - b - scc); });
  define(opcodes, {"s_add_i32", "s_add_co_i32"},
         [](Scc scc, int32_t a, int32_t b) { return with_overflow(scc, int64_t{a} + b); });
  define(opcodes, {"s_sub_i32", "s_sub_co_i32"},
         [](Scc scc, int32_t a, int32_t b) { return with_overflow(scc, int64_t{a} - b); });
  define(opcodes, {"s_addk_i32", "s_addk_co_i32"},
         [](Scc scc, int16_t a, int32_t old) { return with_overflow(scc, int64_t{old} + a); });
  define(opcodes, {"s_add_nc_u64"}, [](Scc, uint64_t a, uint64_t b) { return a + b; });
  define(opcodes, {"s_sub_nc_u64"}, [](Scc, uint64_t a, uint64_t b) { return a - b; });
  define_shifted_sum<1>(opcodes);
  define_shifted_sum<2>(opcodes);
  define_shifted_sum<3>(opcodes);
  define_shifted_sum<4>(opcodes);
  define(opcodes, {"s_abs_i32"}, [](Scc scc, int32_t a) { return tested<Word>(scc, std::abs(int64_t{a})); });
  define(opcodes, {"s_absdiff_i32"},
         [](Scc scc, Word a, Word b) { return tested<Word>(scc, std::abs(int64_t{static_cast<int32_t>(a - b)})); });
}

void define_products(Opcodes& opcodes) {
  define(opcodes, {"s_mul_i32"}, [](Scc, Word a, Word b) { return a * b; });
  define(opcodes, {"s_mulk_i32"}, [](Scc, int16_t a, Word old) { return old * a; });
  define(opcodes, {"s_mul_hi_u32"}, [](Scc, Word a, Word b) -> Word { return uint64_t{a} * b >> 32; });
  define(opcodes, {"s_mul_hi_i32"}, [](Scc, int32_t a, int32_t b) -> Word { return int64_t{a} * b >> 32; });
  define(opcodes, {"s_mul_u64"}, [](Scc, uint64_t a, uint64_t b) { return a * b; });
}

template <class T>
void define_extremes(Opcodes& opcodes, const std::string& type) {
  define(opcodes, {"s_min_" + type}, [](Scc scc, T a, T b) { return tested(scc, a < b) ? a : b; });
  define(opcodes, {"s_max_" + type}, [](Scc scc, T a, T b) { return tested(scc, a >= b) ? a : b; });
}

void define_fields(Opcodes& opcodes) {
  define(opcodes, {"s_movk_i32", "s_sext_i32_i16"}, [](Scc, int16_t a) -> int32_t { return a; });
  define(opcodes, {"s_sext_i32_i8"}, [](Scc, int32_t a) { return extract_bits(a, 0, 8); });
  define(opcodes, {"s_cmovk_i32"}, [](Scc scc, int16_t a, int32_t old) { return scc != 0 ? a : old; });
  define(opcodes, {"s_flbit_i32", "s_cls_i32"}, [](Scc, int32_t a) { return leading_sign_bits(a); });
  define(opcodes, {"s_pack_ll_b32_b16"}, [](Scc, Word a, Word b) { return (a & 0xFFFF) | b << 16; });
  define(opcodes, {"s_pack_lh_b32_b16"}, [](Scc, Word a, Word b) { return (a & 0xFFFF) | (b & 0xFFFF0000); });
  define(opcodes, {"s_pack_hl_b32_b16"}, [](Scc, Word a, Word b) { return a >> 16 | b << 16; });
  define(opcodes, {"s_pack_hh_b32_b16"}, [](Scc, Word a, Word b) { return a >> 16 | (b & 0xFFFF0000); });
  define(opcodes, {"s_bitreplicate_b64_b32"}, [](Scc, Word a) -> uint64_t { return 3 * _pdep_u64(a, UINT64_MAX / 3); });
}

}  // namespace

void define_scalar(Opcodes& opcodes) {
  define_bitwise<uint32_t>(opcodes);
  define_bitwise<uint64_t>(opcodes);
  define_sums(opcodes);
  define_products(opcodes);
  define_extremes<uint32_t>(opcodes, "u32");
  define_extremes<int32_t>(opcodes, "i32");
  define_fields(opcodes);
}

}  // namespace emulator
