#pragma once

// The instructions that we know, by name. Each file of ops/ defines one family of them.

#include <functional>
#include <initializer_list>
#include <string>
#include <unordered_map>

#include "core/assembly.h"

namespace emulator {

// The same instruction often has other names on other generations.
using Names = std::initializer_list<std::string>;

// An instruction that computes each lane's result from that lane's sources.
struct LaneOp {
  Handler run = nullptr;
  Type result = Type::B32;
  std::array<Type, 3> sources{};
  unsigned source_count = 0;
  bool saturates = false;  // an integer instruction's form with "clamp"
};

class Opcodes {
 public:
  using Builder = std::function<void(const Assembly&, Instruction&)>;

  Opcodes();

  void define(Names names, const Builder& builder);
  void define(Names names, const LaneOp& op);

  // Refuses an unknown instruction.
  void build(const Assembly& assembly, Instruction& instruction) const;
  const LaneOp& lane_op(const std::string& name, const Assembly& assembly) const;

 private:
  std::unordered_map<std::string, Builder> builders_;
  std::unordered_map<std::string, LaneOp> lane_ops_;
  std::unordered_map<std::string, LaneOp> saturating_ops_;
};

void define_comparisons(Opcodes& opcodes);
void define_control(Opcodes& opcodes);
void define_conversions(Opcodes& opcodes);
void define_cross_lane(Opcodes& opcodes);
void define_division(Opcodes& opcodes);
void define_float(Opcodes& opcodes);
void define_integer(Opcodes& opcodes);
void define_lane_masks(Opcodes& opcodes);
void define_matrix(Opcodes& opcodes);
void define_packed(Opcodes& opcodes);
void define_relative_moves(Opcodes& opcodes);
void define_scalar(Opcodes& opcodes);
void define_scalar_memory(Opcodes& opcodes);
void define_shared_memory(Opcodes& opcodes);
void define_vector_memory(Opcodes& opcodes);
void define_wide(Opcodes& opcodes);

}  // namespace emulator
