#pragma once

// Walks through the instructions of a SPIR-V module.

#include <cstdint>
#include <span>

namespace ridge::vulkan::spirv {

// Those that Ridge looks at, as the SPIR-V specification numbers them.
enum class Opcode : uint32_t {
  Name = 5,
  MemberName = 6,
  TypeBool = 20,
  TypeInt = 21,
  TypeFloat = 22,
  TypeVector = 23,
  TypeArray = 28,
  TypeStruct = 30,
  TypePointer = 32,
  ConstantTrue = 41,
  ConstantFalse = 42,
  Constant = 43,
  SpecConstantTrue = 48,
  SpecConstantFalse = 49,
  SpecConstant = 50,
  SpecConstantComposite = 51,
  SpecConstantOp = 52,
  Function = 54,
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
  LoopMerge = 246,
  SDot = 4450,
  SUDotAccSat = 4455,
  CooperativeMatrixMulAdd = 4459,
};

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
  constexpr size_t kHeaderWords = 5;
  for (size_t at = kHeaderWords; at < code.size(); at += code[at] >> 16) {
    if (!visit(static_cast<Opcode>(code[at] & 0xFFFF), code.subspan(at + 1, (code[at] >> 16) - 1))) return;
  }
}

}  // namespace ridge::vulkan::spirv
