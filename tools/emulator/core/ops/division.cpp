// The steps with which a compiler turns a reciprocal into an exact quotient.

#include <cmath>

#include "core/lane_op.h"
#include "core/vector_form.h"

namespace emulator {
namespace {

constexpr int kScale = 64;

int exponent_field(float a) { return static_cast<int>(to_bits(a) >> 23 & 0xFF); }

bool is_denormal(double a) { return a != 0 && std::abs(a) < 0x1p-126; }

struct Scaled {
  float value;
  bool changes_quotient = false;
};

// `a` is either operand of the division. Both are scaled so that no step meets a denormal.
Scaled scaled(float a, float denominator, float numerator) {
  const auto only_if = [&](float chosen, int power) { return Scaled{a == chosen ? std::ldexp(a, power) : a, true}; };
  if (numerator == 0 || denominator == 0) return {NAN};
  if (exponent_field(numerator) - exponent_field(denominator) >= 96) return only_if(denominator, kScale);
  if (is_denormal(denominator)) return {std::ldexp(a, kScale)};
  const bool tiny_quotient = is_denormal(double{numerator} / denominator);
  if (is_denormal(1.0 / denominator))
    return tiny_quotient ? only_if(denominator, -kScale) : Scaled{std::ldexp(a, -kScale)};
  if (tiny_quotient) return only_if(numerator, kScale);
  return {exponent_field(numerator) <= 23 ? std::ldexp(a, kScale) : a};
}

// Sets each lane's result to step(its three sources, its number in the wave).
template <class Step>
void run_step(Wave& wave, const Instruction& instruction, Step step) {
  for (unsigned half = 0; half < instruction.halves; ++half) {
    std::array<Row, 3> rows;
    for (unsigned k = 0; k < 3; ++k) rows[k] = read(wave, instruction, k, half, rows[k]);
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      rows[0][lane] = to_bits(step(from_bits<float>(rows[0][lane]), from_bits<float>(rows[1][lane]),
                                   from_bits<float>(rows[2][lane]), kLanes * half + lane));
    }
    write(wave, instruction, half, rows[0]);
  }
}

void scale_operand(Wave& wave, const Instruction& instruction) {
  uint64_t changed = 0;
  run_step(wave, instruction, [&](float a, float denominator, float numerator, unsigned lane) {
    const Scaled result = scaled(a, denominator, numerator);
    changed |= static_cast<uint64_t>(result.changes_quotient) << lane;
    return result.value;
  });
  wave.set_mask(instruction.mask_result.index, changed & wave.exec());
}

// Where VCC says so, it undoes the scaling before it rounds.
void refine_quotient(Wave& wave, const Instruction& instruction) {
  run_step(wave, instruction, [changed = wave.mask_at(kVcc)](float a, float b, float c, unsigned lane) {
    if ((changed >> lane & 1) == 0) return std::fma(a, b, c);
    const long double sum = static_cast<long double>(a) * b + c;
    return static_cast<float>(std::ldexp(sum, exponent_field(c) > 127 ? kScale : -kScale));
  });
}

float with_special_cases(float quotient, float denominator, float numerator) {
  const auto is_ordinary = [](float a) { return std::isfinite(a) && a != 0; };
  if (!is_ordinary(denominator) || !is_ordinary(numerator)) return numerator / denominator;
  const bool underflows = exponent_field(numerator) - exponent_field(denominator) < -150;
  const float size = underflows ? 0 : std::isnan(quotient) ? INFINITY : std::abs(quotient);
  return std::signbit(numerator) != std::signbit(denominator) ? -size : size;
}

LaneOp step_of(Handler run) { return {run, Type::F32, {Type::F32, Type::F32, Type::F32}, 3}; }

}  // namespace

void define_division(Opcodes& opcodes) {
  opcodes.define({"v_div_scale_f32"}, [](const Assembly& assembly, Instruction& instruction) {
    instruction.result = assembly.result(0);
    instruction.mask_result = assembly.result(1);
    build_vector_sources(step_of(scale_operand), 2, assembly, instruction);
  });
  opcodes.define({"v_div_fmas_f32"}, step_of(refine_quotient));
  const LaneOp fix_up = each_lane([](float a, float b, float c) { return with_special_cases(a, b, c); });
  opcodes.define({"v_div_fixup_f32"}, fix_up);
  opcodes.define({"v_div_fixup_f16"}, in_f16(fix_up));
}

}  // namespace emulator
