#include "core/opcodes.h"

#include "core/vector_form.h"

namespace emulator {

Opcodes::Opcodes() {
  for (const auto define_family :
       {define_comparisons, define_control, define_conversions, define_cross_lane, define_division, define_float,
        define_integer, define_lane_masks, define_matrix, define_packed, define_relative_moves, define_scalar,
        define_scalar_memory, define_shared_memory, define_vector_memory, define_wide})
    define_family(*this);
}

void Opcodes::define(Names names, const Builder& builder) {
  for (const std::string& name : names) builders_[name] = builder;
}

void Opcodes::define(Names names, const LaneOp& op) {
  for (const std::string& name : names) (op.saturates ? saturating_ops_ : lane_ops_)[name] = op;
}

void Opcodes::build(const Assembly& assembly, Instruction& instruction) const {
  if (const auto builder = builders_.find(assembly.name()); builder != builders_.end()) {
    builder->second(assembly, instruction);
  } else {
    build_lane_op(lane_op(assembly.name(), assembly), assembly, instruction);
  }
}

const LaneOp& Opcodes::lane_op(const std::string& name, const Assembly& assembly) const {
  if (assembly.has("clamp") && saturating_ops_.contains(name)) return saturating_ops_.at(name);
  if (!lane_ops_.contains(name)) assembly.refuse("instruction");
  return lane_ops_.at(name);
}

}  // namespace emulator
