// Constants are followed through the module to find the blocks that can run. Those stay as they are, branches included,
// so the control flow stays structured. A dead block that one of them names is emptied, and the others are dropped.

#include "backend/vulkan/runtime/dead_code.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "backend/vulkan/runtime/spirv.h"

namespace ridge::vulkan {
namespace {

using spirv::Opcode;
using enum Opcode;
using Operands = std::span<const uint32_t>;
using Value = std::optional<uint32_t>;  // none if it is not known until the shader runs

constexpr size_t kIdBoundWord = 3;

// What is known of one id. Most fields apply to one kind.
struct Facts {
  Value value;
  Value spec_id;
  bool is_type = false;
  bool is_word_type = false;  // a bool, or an integer of 32 bits
  bool is_dropped = false;

  // Of a block.
  bool is_live = false;
  bool is_named = false;        // by a live block
  Value only_target;            // if the condition of its branch is known
  uint32_t continue_block = 0;  // if it heads a loop
  uint32_t loop_header = 0;     // if it is a live loop's continue block
};

class Pruner {
 public:
  Pruner(Operands code, Operands constants) : code_(code), constants_(constants), ids_(code[kIdBoundWord]) {
    spirv::for_each_instruction(code_, [&](Opcode opcode, Operands operands) { return declare(opcode, operands); });
    // One pass settles blocks that come in the order of their branches, and the next confirms it.
    do {
      spirv::for_each_instruction(code_, [&](Opcode opcode, Operands operands) { return follow(opcode, operands); });
    } while (std::exchange(has_changed_, false));
    spirv::for_each_instruction(code_, [&](Opcode opcode, Operands operands) { return mark(opcode, operands); });
  }

  std::vector<uint32_t> pruned() && {
    out_.assign(code_.begin(), code_.begin() + spirv::kHeaderWords);
    spirv::for_each_instruction(code_, [&](Opcode opcode, Operands operands) { return write(opcode, operands); });
    return std::move(out_);
  }

 private:
  // Keeps track of the block, and returns whether the instruction is live. All that is outside blocks is.
  bool enter(Opcode opcode, Operands operands) {
    if (opcode == Label) block_ = operands[0];
    if (opcode == FunctionEnd) block_ = 0;
    return block_ == 0 || ids_[block_].is_live;
  }

  bool has_result(Operands operands) const { return operands.size() >= 2 && ids_[operands[0]].is_type; }

  bool declare(Opcode opcode, Operands operands) {
    const bool starts_function = opcode == Label && block_ == 0;
    enter(opcode, operands);
    if (starts_function) ids_[block_].is_live = true;
    if (opcode == LoopMerge) ids_[block_].continue_block = operands[1];
    if (opcode == Decorate && operands[1] == spirv::kSpecId) ids_[operands[0]].spec_id = operands[2];
    if ((opcode >= TypeVoid && opcode <= TypeFunction) || opcode == TypeCooperativeMatrix) {
      ids_[operands[0]].is_type = true;
      ids_[operands[0]].is_word_type = opcode == TypeBool || (opcode == TypeInt && operands[1] == 32);
    }
    if (opcode >= ConstantTrue && opcode <= SpecConstantOp && ids_[operands[0]].is_word_type)
      ids_[operands[1]].value = constant_value(opcode, operands[1], operands.subspan(2));
    return true;
  }

  Value constant_value(Opcode opcode, uint32_t id, Operands operands) const {
    if (const Value spec_id = ids_[id].spec_id; spec_id && *spec_id < constants_.size())
      return opcode == SpecConstant ? constants_[*spec_id] : constants_[*spec_id] != 0;
    if (opcode == ConstantTrue || opcode == ConstantFalse) return opcode == ConstantTrue;
    if (opcode == Constant) return operands[0];
    return opcode == SpecConstantOp ? result_of(static_cast<Opcode>(operands[0]), operands.subspan(1)) : std::nullopt;
  }

  Value result_of(Opcode opcode, Operands operands) const {
    std::array<Value, 3> values{0, 0, 0};
    if (!spirv::compute(opcode, 0, 0, 0)) return {};
    std::ranges::transform(operands, values.begin(), [&](uint32_t id) { return ids_[id].value; });
    const auto& [a, b, c] = values;
    if (opcode == Select && a) return *a != 0 ? b : c;
    if (opcode == LogicalAnd && (a == 0 || b == 0)) return 0;
    if (opcode == LogicalOr && (a == 1 || b == 1)) return 1;
    // Where the result is undefined, the driver's may differ from ours.
    if ((opcode == UDiv || opcode == UMod) && b == 0) return {};
    if ((opcode == ShiftLeftLogical || opcode == ShiftRightLogical) && b >= 32) return {};
    return a && b && c ? spirv::compute(opcode, *a, *b, *c) : std::nullopt;
  }

  // The operands are pairs of a value and the block that brings it.
  Value phi_value(Operands pairs) const {
    if (ids_[block_].continue_block != 0) return {};
    Value agreed;
    for (size_t i = 0; i < pairs.size(); i += 2) {
      const Facts& parent = ids_[pairs[i + 1]];
      if (!parent.is_live || parent.only_target.value_or(block_) != block_) continue;
      const Value value = ids_[pairs[i]].value;
      if (!value || (agreed && agreed != value)) return {};
      agreed = value;
    }
    return agreed;
  }

  // Calls visit(block, is_taken) for each block that the instruction can branch to.
  template <class Visit>
  void for_each_target(Opcode opcode, Operands operands, Visit visit) const {
    if (opcode == Branch) visit(operands[0], true);
    if (opcode != BranchConditional && opcode != Switch) return;
    const Value selector = ids_[operands[0]].value;
    if (opcode == BranchConditional) {
      visit(operands[1], selector != 0);
      visit(operands[2], selector != 1);
      return;
    }
    bool matches = false;
    for (size_t i = 2; i < operands.size(); i += 2) {
      matches = matches || selector == operands[i];
      visit(operands[i + 1], !selector || selector == operands[i]);
    }
    visit(operands[1], !matches);
  }

  template <class Fact>
  void learn(Fact& fact, Fact value) {
    has_changed_ = has_changed_ || fact != value;
    fact = value;
  }

  bool follow(Opcode opcode, Operands operands) {
    if (!enter(opcode, operands) || block_ == 0) return true;
    for_each_target(opcode, operands, [&](uint32_t target, bool is_taken) {
      if (!is_taken) return;
      learn(ids_[target].is_live, true);
      learn(ids_[block_].only_target, ids_[operands[0]].value ? Value(target) : std::nullopt);
    });
    if (has_result(operands) && ids_[operands[0]].is_word_type) {
      const Operands inputs = operands.subspan(2);
      learn(ids_[operands[1]].value, opcode == Phi ? phi_value(inputs) : result_of(opcode, inputs));
    }
    return true;
  }

  bool mark(Opcode opcode, Operands operands) {
    if (!enter(opcode, operands)) {
      if (opcode == Label) ids_[block_].is_dropped = true;
      if (has_result(operands)) ids_[operands[1]].is_dropped = true;
      return true;
    }
    for_each_target(opcode, operands, [&](uint32_t target, bool /*is_taken*/) { ids_[target].is_named = true; });
    if (opcode == SelectionMerge || opcode == LoopMerge) ids_[operands[0]].is_named = true;
    if (opcode == LoopMerge) {
      ids_[operands[1]].is_named = true;
      ids_[operands[1]].loop_header = block_;
    }
    return true;
  }

  void emit(Opcode opcode, Operands operands) {
    out_.push_back((operands.size() + 1) << 16 | static_cast<uint32_t>(opcode));
    out_.insert(out_.end(), operands.begin(), operands.end());
  }

  // A loop must have its way back, even if that is never taken.
  void write_empty_block() {
    const uint32_t header = ids_[block_].loop_header;
    emit(Label, std::array{block_});
    emit(header != 0 ? Branch : Unreachable, Operands(&header, header != 0 ? 1 : 0));
  }

  void write_phi(Operands operands) {
    std::vector<uint32_t> kept{operands[0], operands[1]};
    for (size_t i = 2; i < operands.size(); i += 2) {
      if (ids_[operands[i + 1]].is_live) kept.insert(kept.end(), {operands[i], operands[i + 1]});
    }
    const uint32_t way_back = ids_[block_].continue_block;
    if (way_back != 0 && !ids_[way_back].is_live) kept.insert(kept.end(), {operands[1], way_back});
    emit(Phi, kept);
  }

  bool write(Opcode opcode, Operands operands) {
    if (!enter(opcode, operands)) {
      if (opcode == Label && ids_[block_].is_named) write_empty_block();
    } else if (opcode == Phi) {
      write_phi(operands);
    } else if ((opcode != Name && opcode != Decorate) || !ids_[operands[0]].is_dropped) {
      emit(opcode, operands);
    }
    return true;
  }

  Operands code_;
  Operands constants_;
  std::vector<Facts> ids_;
  uint32_t block_ = 0;
  bool has_changed_ = false;
  std::vector<uint32_t> out_;
};

}  // namespace

std::vector<uint32_t> without_dead_code(std::span<const uint32_t> code, std::span<const uint32_t> constants) {
  return Pruner(code, constants).pruned();
}

}  // namespace ridge::vulkan
