// Vector instructions with operands of 64 bits.

#include "core/arithmetic.h"
#include "core/lane_op.h"
#include "core/vector_form.h"
#include "core/wide_access.h"

namespace emulator {
namespace {

template <class Function, class... Sources>
void run_wide_lanes(Wave& wave, const Instruction& instruction) {
  const auto run_half = [&]<size_t... K>(unsigned half, std::index_sequence<K...>) {
    const std::array<WideRow, sizeof...(K)> rows{read_wide(wave, instruction, K, half)...};
    WideRow result;
    for (unsigned lane = 0; lane < kLanes; ++lane)
      result[lane] = to_bits(Function{}(from_bits<Sources>(rows[K][lane])...));
    write_wide(wave, instruction, half, result);
  };
  for (unsigned half = 0; half < instruction.halves; ++half) run_half(half, std::index_sequence_for<Sources...>());
}

template <class Function, class Result, class... Sources>
LaneOp wide_op_of(Result (Function::* /*call*/)(Sources...) const) {
  return {run_wide_lanes<Function, Sources...>, type_of<Result>(), {type_of<Sources>()...}, sizeof...(Sources)};
}

template <class Function>
void define(Opcodes& opcodes, Names names, Function /*function*/) {
  opcodes.define(names, [op = wide_op_of(&Function::operator())](const Assembly& assembly, Instruction& instruction) {
    build_lane_op(op, assembly, instruction);
    if (instruction.clamps || instruction.output_scale != 1) assembly.refuse("modifier");
  });
}

// The 65th bit of each sum goes to a mask.
template <class Factor, class Addend>
void multiply_add(Wave& wave, const Instruction& instruction) {
  uint64_t carries = 0;
  for (unsigned half = 0; half < instruction.halves; ++half) {
    const WideRow a = read_wide(wave, instruction, 0, half);
    const WideRow b = read_wide(wave, instruction, 1, half);
    WideRow sums = read_wide(wave, instruction, 2, half);
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      const Addend product = Addend{from_bits<Factor>(a[lane])} * from_bits<Factor>(b[lane]);
      const __int128_t sum = __int128_t{product} + from_bits<Addend>(sums[lane]);
      sums[lane] = static_cast<uint64_t>(sum);
      carries |= static_cast<uint64_t>(sum >> 64 & 1) << (kLanes * half + lane);
    }
    write_wide(wave, instruction, half, sums);
  }
  wave.set_mask(instruction.mask_result.index, carries & wave.exec());
}

template <class Factor, class Addend>
void build_multiply_add(const Assembly& assembly, Instruction& instruction) {
  if (assembly.has("clamp")) assembly.refuse("saturating instruction");
  instruction.result = assembly.result(0);
  instruction.mask_result = assembly.result(1);
  build_vector_sources({multiply_add<Factor, Addend>, Type::B64, {Type::B32, Type::B32, Type::B64}, 3}, 2, assembly,
                       instruction);
}

void define_doubles(Opcodes& opcodes) {
  define(opcodes, {"v_add_f64"}, [](double a, double b) { return a + b; });
  define(opcodes, {"v_mul_f64"}, [](double a, double b) { return a * b; });
  define(opcodes, {"v_fma_f64"}, [](double a, double b, double c) { return std::fma(a, b, c); });
  define(opcodes, {"v_min_f64", "v_min_num_f64"}, [](double a, double b) { return least(a, b); });
  define(opcodes, {"v_max_f64", "v_max_num_f64"}, [](double a, double b) { return greatest(a, b); });
  define(opcodes, {"v_ldexp_f64"}, [](double a, int32_t power) { return std::ldexp(a, power); });
  define(opcodes, {"v_floor_f64"}, [](double a) { return std::floor(a); });
  define(opcodes, {"v_trunc_f64"}, [](double a) { return std::trunc(a); });
  define(opcodes, {"v_rcp_f64"}, [](double a) { return 1 / a; });
  define(opcodes, {"v_rsq_f64"}, [](double a) { return 1 / std::sqrt(a); });
  define(opcodes, {"v_sqrt_f64"}, [](double a) { return std::sqrt(a); });
  define(opcodes, {"v_cvt_f64_f32"}, [](float a) -> double { return a; });
  define(opcodes, {"v_cvt_f64_i32"}, [](int32_t a) -> double { return a; });
  define(opcodes, {"v_cvt_f64_u32"}, [](uint32_t a) -> double { return a; });
  define(opcodes, {"v_cvt_f32_f64"}, [](double a) -> float { return a; });
  define(opcodes, {"v_cvt_i32_f64"}, [](double a) { return to_integer<int32_t>(a); });
  define(opcodes, {"v_cvt_u32_f64"}, [](double a) { return to_integer<uint32_t>(a); });
}

}  // namespace

void define_wide(Opcodes& opcodes) {
  define(opcodes, {"v_lshlrev_b64"}, [](uint32_t by, uint64_t a) { return a << (by & 63); });
  define(opcodes, {"v_lshrrev_b64"}, [](uint32_t by, uint64_t a) { return a >> (by & 63); });
  define(opcodes, {"v_ashrrev_i64"}, [](uint32_t by, int64_t a) { return a >> (by & 63); });
  opcodes.define({"v_mad_u64_u32", "v_mad_co_u64_u32"}, build_multiply_add<uint32_t, uint64_t>);
  opcodes.define({"v_mad_i64_i32", "v_mad_co_i64_i32"}, build_multiply_add<int32_t, int64_t>);
  define_doubles(opcodes);
}

}  // namespace emulator
