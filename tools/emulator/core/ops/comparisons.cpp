// Comparisons, which set a mask of lanes or the scalar condition code.

#include "core/arithmetic.h"
#include "core/lane_op.h"
#include "core/vector_form.h"
#include "core/wide_access.h"

namespace emulator {
namespace {

struct Predicate {
  const char* name;
  int outcomes;
};

constexpr int kOrdered = kLess | kEqual | kGreater;
constexpr int kAny = kOrdered | kUnordered;

constexpr Predicate kPredicates[] = {{"f", 0},
                                     {"lt", kLess},
                                     {"eq", kEqual},
                                     {"le", kLess | kEqual},
                                     {"gt", kGreater},
                                     {"lg", kLess | kGreater},
                                     {"ne", kLess | kGreater},
                                     {"ge", kGreater | kEqual},
                                     {"o", kOrdered},
                                     {"u", kUnordered},
                                     {"nge", kUnordered | kLess},
                                     {"nlg", kUnordered | kEqual},
                                     {"ngt", kAny & ~kGreater},
                                     {"nle", kUnordered | kGreater},
                                     {"neq", kAny & ~kEqual},
                                     {"nlt", kAny & ~kLess},
                                     {"t", kAny},
                                     {"tru", kAny}};

// Calls lanes_of(half) for the lanes that pass.
template <class LanesOf>
void set_mask(Wave& wave, const Instruction& instruction, LanesOf lanes_of) {
  uint64_t mask = 0;
  for (unsigned half = 0; half < instruction.halves; ++half)
    mask |= uint64_t{lanes_of(half) & written_lanes(wave, instruction, half)} << kLanes * half;
  wave.set_mask(instruction.mask_result.index, mask);
}

template <class T>
void compare_lanes(Wave& wave, const Instruction& instruction) {
  const auto passing = [outcomes = instruction.immediate](const auto& a, const auto& b) {
    return lanes_where(
        [&](unsigned lane) { return (outcome_of(from_bits<T>(a[lane]), from_bits<T>(b[lane])) & outcomes) != 0; });
  };
  set_mask(wave, instruction, [&](unsigned half) {
    if constexpr (sizeof(T) == 8) {
      return passing(read_wide(wave, instruction, 0, half), read_wide(wave, instruction, 1, half));
    } else {
      std::array<Row, 2> room;
      return passing(read(wave, instruction, 0, half, room[0]), read(wave, instruction, 1, half, room[1]));
    }
  });
}

// The class's bit in v_cmp_class. Compilers test single bits of integers with it, so it must see them unconverted.
template <unsigned Bits, unsigned FractionBits>
unsigned class_of(uint32_t value) {
  constexpr uint32_t kMagnitude = (1U << (Bits - 1)) - 1;
  constexpr uint32_t kInfinity = kMagnitude >> FractionBits << FractionBits;
  const uint32_t magnitude = value & kMagnitude;
  if (magnitude > kInfinity) return magnitude >> (FractionBits - 1) & 1;  // signalling, or quiet
  // From zero through denormal and normal to infinite, the classes go up from 6, or down from 5 if negative.
  const unsigned rank =
      (magnitude != 0 ? 1 : 0) + (magnitude >> FractionBits != 0 ? 1 : 0) + (magnitude == kInfinity ? 1 : 0);
  return (value >> (Bits - 1) & 1) != 0 ? 5 - rank : 6 + rank;
}

template <unsigned Bits, unsigned FractionBits>
void classify_lanes(Wave& wave, const Instruction& instruction) {
  set_mask(wave, instruction, [&](unsigned half) {
    std::array<Row, 2> room;
    const Row& values = read(wave, instruction, 0, half, room[0]);
    const Row& classes = read(wave, instruction, 1, half, room[1]);
    return lanes_where(
        [&](unsigned lane) { return (classes[lane] >> class_of<Bits, FractionBits>(values[lane]) & 1) != 0; });
  });
}

void define_vector(Opcodes& opcodes, const std::string& suffix, const LaneOp& op, int outcomes) {
  opcodes.define({"v_cmp_" + suffix, "v_cmpx_" + suffix}, [=](const Assembly& assembly, Instruction& instruction) {
    const size_t first_source = assembly.operand_count() - 2;
    build_vector_sources(op, first_source, assembly, instruction);
    instruction.immediate = outcomes;
    instruction.mask_result.index = kVcc;
    if (first_source > 0) instruction.mask_result = assembly.result(0);
    if (assembly.name().starts_with("v_cmpx")) instruction.mask_result.index = kExec;
  });
}

template <class T>
void compare_scalars(Wave& wave, const Instruction& instruction) {
  const auto value = [&](const Operand& source) {
    if constexpr (std::is_same_v<T, float>) {
      if (source.type == Type::F16) return half_to_float(wave.scalar(source));
    }
    return from_bits<T>(sizeof(T) == 8 ? wave.scalar_pair(source) : wave.scalar(source));
  };
  const int outcome = outcome_of(value(instruction.sources[0]), value(instruction.sources[1]));
  wave.scalars[kScc] = (outcome & instruction.immediate) != 0 ? 1 : 0;
}

template <class T>
void define_for_type(Opcodes& opcodes, const std::string& type_name, Type type = type_of<T>()) {
  for (const auto [predicate, outcomes] : kPredicates) {
    const std::string suffix = predicate + ("_" + type_name);
    define_vector(opcodes, suffix, {compare_lanes<T>, Type::B32, {type, type}, 2}, outcomes);
    opcodes.define({"s_cmp_" + suffix, "s_cmpk_" + suffix}, [=](const Assembly& assembly, Instruction& instruction) {
      instruction.run = compare_scalars<T>;
      instruction.immediate = outcomes;
      instruction.sources = {assembly.source(0, type), assembly.source(1, type)};
      if (assembly.name().starts_with("s_cmpk") && std::is_signed_v<T>)
        instruction.sources[1].constant = assembly.immediate16();
    });
  }
}

}  // namespace

void define_comparisons(Opcodes& opcodes) {
  define_for_type<uint16_t>(opcodes, "u16");
  define_for_type<int16_t>(opcodes, "i16");
  define_for_type<uint32_t>(opcodes, "u32");
  define_for_type<int32_t>(opcodes, "i32");
  define_for_type<uint64_t>(opcodes, "u64");
  define_for_type<int64_t>(opcodes, "i64");
  define_for_type<float>(opcodes, "f16", Type::F16);
  define_for_type<float>(opcodes, "f32");
  define_for_type<double>(opcodes, "f64");
  define_vector(opcodes, "class_f16", {classify_lanes<16, 10>, Type::B32, {Type::RawF16, Type::B16}, 2}, 0);
  define_vector(opcodes, "class_f32", {classify_lanes<32, 23>, Type::B32, {Type::F32, Type::B32}, 2}, 0);
}

}  // namespace emulator
