#pragma once

// Walks through the instructions of a SPIR-V module, and computes those that its constants use.

#include <cstdint>
#include <optional>
#include <span>

namespace ridge::vulkan::spirv {

// Those that Ridge looks at, as the SPIR-V specification numbers them.
enum class Opcode : uint32_t {
  Name = 5,
  MemberName = 6,
  TypeVoid = 19,
  TypeBool = 20,
  TypeInt = 21,
  TypeFloat = 22,
  TypeVector = 23,
  TypeArray = 28,
  TypeStruct = 30,
  TypePointer = 32,
  TypeFunction = 33,
  ConstantTrue = 41,
  ConstantFalse = 42,
  Constant = 43,
  SpecConstantTrue = 48,
  SpecConstantFalse = 49,
  SpecConstant = 50,
  SpecConstantComposite = 51,
  SpecConstantOp = 52,
  Function = 54,
  FunctionEnd = 56,
  Variable = 59,
  Decorate = 71,
  MemberDecorate = 72,
  CompositeExtract = 81,
  IAdd = 128,
  ISub = 130,
  IMul = 132,
  UDiv = 134,
  UMod = 137,
  LogicalOr = 166,
  LogicalAnd = 167,
  LogicalNot = 168,
  Select = 169,
  IEqual = 170,
  INotEqual = 171,
  UGreaterThan = 172,
  UGreaterThanEqual = 174,
  ULessThan = 176,
  ULessThanEqual = 178,
  ShiftRightLogical = 194,
  ShiftLeftLogical = 196,
  BitwiseOr = 197,
  BitwiseAnd = 199,
  Phi = 245,
  LoopMerge = 246,
  SelectionMerge = 247,
  Label = 248,
  Branch = 249,
  BranchConditional = 250,
  Switch = 251,
  Unreachable = 255,
  SDot = 4450,
  SUDotAccSat = 4455,
  TypeCooperativeMatrix = 4456,
  CooperativeMatrixMulAdd = 4459,
};

inline constexpr size_t kHeaderWords = 5;

// Decorations.
inline constexpr uint32_t kSpecId = 1;
inline constexpr uint32_t kNonWritable = 24;
inline constexpr uint32_t kNonReadable = 25;
inline constexpr uint32_t kBinding = 33;
inline constexpr uint32_t kOffset = 35;

// Storage classes.
inline constexpr uint32_t kWorkgroup = 4;
inline constexpr uint32_t kPushConstant = 9;

// Calls visit(opcode, operands) for each instruction, until it returns false.
template <class Word, class Visit>
void for_each_instruction(std::span<Word> code, Visit visit) {
  for (size_t at = kHeaderWords; at < code.size(); at += code[at] >> 16) {
    if (!visit(static_cast<Opcode>(code[at] & 0xFFFF), code.subspan(at + 1, (code[at] >> 16) - 1))) return;
  }
}

// None for any other instruction. Both sides of a selection are computed, so no operands may be undefined.
constexpr std::optional<uint32_t> compute(Opcode opcode, uint32_t a, uint32_t b, uint32_t c) {
  using enum Opcode;
  // clang-format off
  switch (opcode) {
    case IAdd: return a + b;
    case ISub: return a - b;
    case IMul: return a * b;
    case UDiv: return b == 0 ? 0 : a / b;
    case UMod: return b == 0 ? 0 : a % b;
    case LogicalOr: case BitwiseOr: return a | b;
    case LogicalAnd: case BitwiseAnd: return a & b;
    case LogicalNot: return a == 0;
    case Select: return a != 0 ? b : c;
    case IEqual: return a == b;
    case INotEqual: return a != b;
    case UGreaterThan: return a > b;
    case UGreaterThanEqual: return a >= b;
    case ULessThan: return a < b;
    case ULessThanEqual: return a <= b;
    case ShiftRightLogical: return a >> b % 32;
    case ShiftLeftLogical: return a << b % 32;
    default: return std::nullopt;
  }
  // clang-format on
}

}  // namespace ridge::vulkan::spirv
