// Floating-point arithmetic. f16 is computed in f32 and then rounded; transcendentals are more exact than a GPU's.

#include <numbers>

#include "core/arithmetic.h"
#include "core/lane_op.h"

namespace emulator {
namespace {

// Defines v_STEM_f32 and v_STEM_f16, and the scalar unit's forms of both, which RDNA3.5 added.
void define_stems(Opcodes& opcodes, Names stems, const LaneOp& op) {
  for (const std::string& stem : stems) {
    opcodes.define({"v_" + stem + "_f32", "s_" + stem + "_f32", "v_s_" + stem + "_f32"}, op);
    opcodes.define({"v_" + stem + "_f16", "s_" + stem + "_f16", "v_s_" + stem + "_f16"}, in_f16(op));
  }
}

// Unlike least and greatest, these pass NaN on.
float minimum(float a, float b) { return std::isunordered(a, b) ? a + b : least(a, b); }
float maximum(float a, float b) { return std::isunordered(a, b) ? a + b : greatest(a, b); }

float median(float a, float b, float c) {
  if (std::isunordered(a, b) || std::isnan(c)) return least(least(a, b), c);
  return greatest(least(a, b), least(greatest(a, b), c));
}

// The angle is in turns.
double radians(float turns) { return 2 * std::numbers::pi * std::remainder(turns, 1.F); }

int32_t exponent_of(float a) {
  int exponent = 0;
  if (std::isfinite(a)) std::frexp(a, &exponent);
  return exponent;
}

void define_products_and_sums(Opcodes& opcodes) {
  define_stems(opcodes, {"add"}, each_lane([](float a, float b) { return a + b; }));
  define_stems(opcodes, {"sub"}, each_lane([](float a, float b) { return a - b; }));
  define_stems(opcodes, {"subrev"}, each_lane([](float a, float b) { return b - a; }));
  define_stems(opcodes, {"mul"}, each_lane([](float a, float b) { return a * b; }));
  define_stems(opcodes, {"fma", "fmac", "fmaak", "fmamk"},
               each_lane([](float a, float b, float c) { return std::fma(a, b, c); }));
  // In these, 0 times anything is 0.
  define_stems(opcodes, {"mul_legacy", "mul_dx9_zero"},
               each_lane([](float a, float b) { return a == 0 || b == 0 ? 0 : a * b; }));
  define_stems(opcodes, {"fma_legacy", "fmac_legacy", "fma_dx9_zero", "fmac_dx9_zero"},
               each_lane([](float a, float b, float c) { return a == 0 || b == 0 ? c : std::fma(a, b, c); }));
  opcodes.define({"v_ldexp_f32"}, each_lane([](float a, int32_t power) { return std::ldexp(a, power); }));
  opcodes.define({"v_ldexp_f16"}, in_f16(each_lane([](float a, int16_t power) { return std::ldexp(a, power); })));
}

void define_extremes(Opcodes& opcodes) {
  const auto define = [&](const std::string& stem, const LaneOp& op) {
    define_stems(opcodes, {stem, stem + "_num"}, op);
  };
  define("min", each_lane([](float a, float b) { return least(a, b); }));
  define("max", each_lane([](float a, float b) { return greatest(a, b); }));
  define("min3", each_lane([](float a, float b, float c) { return least(least(a, b), c); }));
  define("max3", each_lane([](float a, float b, float c) { return greatest(greatest(a, b), c); }));
  define("minmax", each_lane([](float a, float b, float c) { return greatest(least(a, b), c); }));
  define("maxmin", each_lane([](float a, float b, float c) { return least(greatest(a, b), c); }));
  define("med3", each_lane([](float a, float b, float c) { return median(a, b, c); }));
  define("minimum", each_lane([](float a, float b) { return minimum(a, b); }));
  define("maximum", each_lane([](float a, float b) { return maximum(a, b); }));
  define("minimum3", each_lane([](float a, float b, float c) { return minimum(minimum(a, b), c); }));
  define("minimummaximum", each_lane([](float a, float b, float c) { return maximum(minimum(a, b), c); }));
  define("maximumminimum", each_lane([](float a, float b, float c) { return minimum(maximum(a, b), c); }));
  define("maximum3", each_lane([](float a, float b, float c) { return maximum(maximum(a, b), c); }));
}

void define_roundings(Opcodes& opcodes) {
  define_stems(opcodes, {"floor"}, each_lane([](float a) { return std::floor(a); }));
  define_stems(opcodes, {"ceil"}, each_lane([](float a) { return std::ceil(a); }));
  define_stems(opcodes, {"trunc"}, each_lane([](float a) { return std::trunc(a); }));
  define_stems(opcodes, {"rndne"}, each_lane([](float a) { return __builtin_roundevenf(a); }));
  // A fraction stays below 1, even that of a tiny negative number.
  opcodes.define({"v_fract_f32"}, each_lane([](float a) { return std::min(a - std::floor(a), 0x1.fffffep-1F); }));
  opcodes.define({"v_fract_f16"}, in_f16(each_lane([](float a) { return std::min(a - std::floor(a), 0x1.ffcp-1F); })));
  define_stems(opcodes, {"frexp_mant"}, each_lane([](float a) { return std::ldexp(a, -exponent_of(a)); }));
  const LaneOp exponent = each_lane([](float a) { return exponent_of(a); });
  opcodes.define({"v_frexp_exp_i32_f32"}, exponent);
  opcodes.define({"v_frexp_exp_i16_f16"}, with_types(exponent, Type::B16, {Type::F16}));
}

void define_transcendentals(Opcodes& opcodes) {
  define_stems(opcodes, {"rcp", "rcp_iflag"}, each_lane([](float a) { return 1 / a; }));
  define_stems(opcodes, {"rsq"}, each_lane([](float a) { return 1 / std::sqrt(a); }));
  define_stems(opcodes, {"sqrt"}, each_lane([](float a) { return std::sqrt(a); }));
  define_stems(opcodes, {"exp"}, each_lane([](float a) { return std::exp2(a); }));
  define_stems(opcodes, {"log"}, each_lane([](float a) { return std::log2(a); }));
  define_stems(opcodes, {"sin"}, each_lane([](float a) -> float { return std::sin(radians(a)); }));
  define_stems(opcodes, {"cos"}, each_lane([](float a) -> float { return std::cos(radians(a)); }));
}

}  // namespace

void define_float(Opcodes& opcodes) {
  define_products_and_sums(opcodes);
  define_extremes(opcodes);
  define_roundings(opcodes);
  define_transcendentals(opcodes);
}

}  // namespace emulator
