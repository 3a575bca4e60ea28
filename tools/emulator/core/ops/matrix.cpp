// The matrix instructions: D = A B + C, with 16 rows and 16 columns.
//
// A lane holds a row of A and a column of B, by its number modulo 16. On RDNA3 it holds all of either, and every group
// of 16 lanes must hold the same. On RDNA4 the groups share out the terms of the sum. A lane holds part of a column of
// C and D: on RDNA3 the groups take turns at the rows, and on RDNA4 each has a run of them.

#include "core/arithmetic.h"
#include "core/faults.h"
#include "core/opcodes.h"
#include "core/wave.h"

namespace emulator {
namespace {

constexpr unsigned kSide = 16;

// Integers are multiplied as floats too, since their sums stay below 2^24.
using Floats = float __attribute__((vector_size(4 * kSide)));
using Words = uint32_t __attribute__((vector_size(4 * kSide)));
using Integers = int32_t __attribute__((vector_size(4 * kSide)));

enum class Element { F16, BF16, Int8, Int4 };

constexpr unsigned bits_of(Element element) { return element == Element::Int4 ? 4 : element == Element::Int8 ? 8 : 16; }

// In `immediate`. For integers, the low bits of A and B say that they have signs.
constexpr unsigned kNegateLow = 0;   // three bits: A, B and C
constexpr unsigned kNegateHigh = 3;  // three bits; that of C is abs
constexpr unsigned kHighHalves = 6;  // where RDNA3 keeps a 16-bit C and D

bool has_flag(const Instruction& instruction, unsigned bit) { return (instruction.immediate >> bit & 1) != 0; }

Words& group_of(Wave& wave, unsigned index, unsigned group) {
  return reinterpret_cast<Words&>(wave.lane(index, kSide * group));
}

Floats widened(const Words& halves) {
  Floats floats;
  widen_16_halves(reinterpret_cast<const uint32_t*>(&halves), &floats);
  return floats;
}

void require_equal_groups(Wave& wave, const Operand& operand) {
  Words difference{};
  for (unsigned index = operand.index; index < operand.index + operand.registers; ++index) {
    for (unsigned group = 1; group < 2 * wave.halves; ++group)
      difference |= group_of(wave, index, 0) ^ group_of(wave, index, group);
  }
  uint32_t any = 0;
  for (unsigned lane = 0; lane < kSide; ++lane) any |= difference[lane];
  if (any != 0) stop("a matrix operand differs between groups of 16 lanes");
}

// Entry k has term k of every row of A, or of every column of B.
template <Element Input, unsigned Depth>
std::array<Floats, Depth> read_factor(Wave& wave, const Instruction& instruction, unsigned source) {
  constexpr unsigned kBits = bits_of(Input);
  constexpr unsigned kInWord = 32 / kBits;
  const Operand& operand = instruction.sources[source];
  const bool low_flag = has_flag(instruction, kNegateLow + source);
  const uint32_t signs = (low_flag ? 1U << 15 : 0) | (has_flag(instruction, kNegateHigh + source) ? 1U << 31 : 0);
  std::array<Floats, Depth> terms;
  for (unsigned word = 0, index = 0, group = 0; word < Depth / kInWord; ++word) {
    const Words words = group_of(wave, operand.index + index, group);
    if (++index == operand.registers) index = 0, ++group;
    for (unsigned i = 0; i < kInWord; ++i) {
      Floats& term = terms[word * kInWord + i];
      if constexpr (Input == Element::F16) {
        term = widened((words ^ signs) >> 16 * i);
      } else if constexpr (Input == Element::BF16) {
        term = reinterpret_cast<Floats>((words ^ signs) >> 16 * i << 16);
      } else {
        const Words on_top = words << (32 - kBits * (i + 1));
        const Integers values = low_flag ? reinterpret_cast<Integers>(on_top) >> (32 - kBits)
                                         : reinterpret_cast<Integers>(on_top >> (32 - kBits));
        term = __builtin_convertvector(values, Floats);
      }
    }
  }
  return terms;
}

template <unsigned Depth>
std::array<Floats, kSide> multiply(const std::array<Floats, Depth>& a, const std::array<Floats, Depth>& b) {
  constexpr unsigned kRowsAtOnce = 8;
  std::array<Floats, kSide> rows;
  for (unsigned first = 0; first < kSide; first += kRowsAtOnce) {
    std::array<Floats, kRowsAtOnce> sums{};
    for (unsigned k = 0; k < Depth; ++k) {
      for (unsigned row = 0; row < kRowsAtOnce; ++row)
        sums[row] += reinterpret_cast<const float*>(&a[k])[first + row] * b[k];
    }
    for (unsigned row = 0; row < kRowsAtOnce; ++row) rows[first + row] = sums[row];
  }
  return rows;
}

Words add_integers(const Instruction& instruction, const Words& c, const Floats& products) {
  const Integers addend = __builtin_convertvector(products, Integers);
  Words sum = c + reinterpret_cast<Words>(addend);
  for (unsigned i = 0; i < kSide && instruction.clamps; ++i)
    sum[i] = saturate<int32_t>(int64_t{static_cast<int32_t>(c[i])} + addend[i]);
  return sum;
}

Floats with_signs_of_c(const Instruction& instruction, const Floats& c) {
  const uint32_t cleared = has_flag(instruction, kNegateHigh + 2) ? 1U << 31 : 0;
  const uint32_t flipped = has_flag(instruction, kNegateLow + 2) ? 1U << 31 : 0;
  return reinterpret_cast<Floats>((reinterpret_cast<Words>(c) & ~cleared) ^ flipped);
}

template <Generation Layout, Element Input, unsigned Depth, bool HalfResult>
void multiply_add(Wave& wave, const Instruction& instruction) {
  for (unsigned source = 0; source < 2 && Layout == 11; ++source)
    require_equal_groups(wave, instruction.sources[source]);
  const auto products =
      multiply<Depth>(read_factor<Input, Depth>(wave, instruction, 0), read_factor<Input, Depth>(wave, instruction, 1));
  const Operand& addend = instruction.sources[2];
  const unsigned groups = 2 * wave.halves;
  for (unsigned group = 0; group < groups; ++group) {
    for (unsigned i = 0; i < 8U / wave.halves; ++i) {
      const Floats& row = products[Layout == 11 ? i * groups + group : group % 2 * 8 + group / 2 * 4 + i];
      const unsigned offset = HalfResult && Layout == 12 ? i / 2 : i;
      const bool in_registers = addend.kind == Operand::Kind::Vector;
      const Words c = in_registers ? group_of(wave, addend.index + offset, group) : Words{} + wave.scalar(addend);
      Words& d = group_of(wave, instruction.result.index + offset, group);
      if constexpr (HalfResult) {
        const unsigned shift = 16 * (Layout == 12 ? i % 2 : static_cast<unsigned>(has_flag(instruction, kHighHalves)));
        const Floats sum = with_signs_of_c(instruction, widened(in_registers ? c >> shift : c)) + row;
        for (unsigned j = 0; j < kSide; ++j) d[j] = (d[j] & ~(0xFFFFU << shift)) | float_to_half(sum[j]) << shift;
      } else if constexpr (bits_of(Input) == 16) {
        d = reinterpret_cast<Words>(with_signs_of_c(instruction, reinterpret_cast<Floats>(c)) + row);
      } else {
        d = add_integers(instruction, c, row);
      }
    }
  }
}

// From the peak rates that AMD advertises. RDNA4 reaches that of 4 bits only with the instruction of twice the depth.
constexpr unsigned cycles_of(Generation generation, Element input) {
  if (generation == 11) return input == Element::Int4 ? 16 : 32;
  return bits_of(input) == 16 ? 16 : 8;
}

template <Element Input, unsigned Depth = kSide, bool HalfResult = false>
void build(const Assembly& assembly, Instruction& instruction) {
  const bool rdna3 = assembly.generation() == 11;
  instruction.run = rdna3 ? multiply_add<11, Input, Depth, HalfResult> : multiply_add<12, Input, Depth, HalfResult>;
  instruction.result = assembly.result(0);
  instruction.sources = {assembly.source(1), assembly.source(2),
                         assembly.source(3, HalfResult ? Type::F16 : Type::F32)};
  instruction.clamps = assembly.has("clamp");
  instruction.immediate = bit_field(assembly.word(1), 29, 3) << kNegateLow |
                          bit_field(assembly.word(0), 8, 3) << kNegateHigh |
                          bit_field(assembly.word(0), 13, 1) << kHighHalves;
  instruction.issue_cycles = instruction.matrix_cycles = cycles_of(assembly.generation(), Input);
}

}  // namespace

void define_matrix(Opcodes& opcodes) {
  opcodes.define({"v_wmma_f32_16x16x16_f16"}, build<Element::F16>);
  opcodes.define({"v_wmma_f16_16x16x16_f16"}, build<Element::F16, kSide, true>);
  opcodes.define({"v_wmma_f32_16x16x16_bf16"}, build<Element::BF16>);
  opcodes.define({"v_wmma_i32_16x16x16_iu8"}, build<Element::Int8>);
  opcodes.define({"v_wmma_i32_16x16x16_iu4"}, build<Element::Int4>);
  opcodes.define({"v_wmma_i32_16x16x32_iu4"}, build<Element::Int4, 2 * kSide>);
}

}  // namespace emulator
