// The lengths of shared arrays are expressions over the specialisation constants. SPIRV-Tools would fold them by
// rewriting the module for each pipeline, and sizing a model asks about thousands. So each shader's expressions are
// read once, into a short list of steps.

#include "backend/vulkan/runtime/shared_memory.h"

#include <map>
#include <unordered_map>

#include "backend/vulkan/runtime/spirv.h"
#include "base/arithmetic.h"
#include "base/error.h"

namespace ridge::vulkan {
namespace {

using spirv::Opcode;
using enum Opcode;

constexpr uint32_t kAlignment = 16;

// The operands are the numbers of earlier steps, but a Constant's is its value, and a SpecConstant's its id.
struct Step {
  Opcode opcode;
  std::array<uint32_t, 3> operands{};
};

struct Formula {
  std::vector<Step> steps;
  std::vector<uint32_t> variables;  // the steps that give their bytes
};

class FormulaReader {
 public:
  explicit FormulaReader(std::span<const uint32_t> code) {
    spirv::for_each_instruction(code, [&](Opcode opcode, Operands operands) {
      if (opcode == Decorate && operands[1] == spirv::kSpecId) spec_ids_[operands[0]] = operands[2];
      if (opcode >= TypeBool && opcode <= TypePointer) definitions_[operands[0]] = {opcode, operands.subspan(1)};
      if (opcode >= ConstantTrue && opcode <= SpecConstantOp) definitions_[operands[1]] = {opcode, operands.subspan(2)};
      if (opcode == Variable && operands[2] == spirv::kWorkgroup) formula.variables.push_back(step_of(operands[0]));
      return opcode != Function;
    });
  }

  Formula formula;

 private:
  using Operands = std::span<const uint32_t>;

  uint32_t add(Step step) {
    formula.steps.push_back(step);
    return formula.steps.size() - 1;
  }

  uint32_t constant(uint32_t value) { return add({Constant, {value}}); }

  // The step that gives a constant's value, or a type's bytes.
  uint32_t step_of(uint32_t id) {
    if (const auto known = steps_.find(id); known != steps_.end()) return known->second;
    const auto& [opcode, operands] = definitions_.at(id);
    return steps_[id] = opcode <= TypePointer ? add_type(opcode, operands) : add_value(id, opcode, operands);
  }

  uint32_t add_type(Opcode opcode, Operands operands) {
    if (opcode == TypePointer) return step_of(operands[1]);
    if (opcode == TypeBool) return constant(sizeof(uint32_t));
    if (opcode == TypeInt || opcode == TypeFloat) return constant(operands[0] / 8);
    if (opcode == TypeVector) return add({IMul, {step_of(operands[0]), constant(std::bit_ceil(operands[1]))}});
    if (opcode == TypeArray) return add({IMul, {step_of(operands[0]), step_of(operands[1])}});
    if (opcode != TypeStruct) return add({opcode});
    uint32_t sum = constant(0);
    for (const uint32_t member : operands) sum = add({IAdd, {sum, step_of(member)}});
    return sum;
  }

  uint32_t add_value(uint32_t id, Opcode opcode, Operands operands) {
    if (spec_ids_.contains(id)) return add({SpecConstant, {spec_ids_.at(id)}});
    if (opcode == ConstantTrue || opcode == ConstantFalse) return constant(opcode == ConstantTrue);
    if (opcode == Constant) return constant(operands[0]);
    if (opcode != SpecConstantOp) return add({opcode});
    Step step{static_cast<Opcode>(operands[0])};
    if (step.opcode == CompositeExtract) return step_of(definitions_.at(operands[1]).second[operands[2]]);
    for (size_t i = 1; i < operands.size(); ++i) step.operands.at(i - 1) = step_of(operands[i]);
    return add(step);
  }

  std::unordered_map<uint32_t, std::pair<Opcode, Operands>> definitions_;
  std::map<uint32_t, uint32_t> spec_ids_;
  std::map<uint32_t, uint32_t> steps_;
};

const Formula& formula_of(const Shader& shader) {
  static const std::vector<Formula> formulas = [] {
    std::vector<Formula> all;
    for (const Shader& each : shaders()) all.push_back(FormulaReader(each.code).formula);
    return all;
  }();
  return formulas[&shader - shaders().data()];
}

}  // namespace

uint32_t shared_bytes(const Shader& shader, std::span<const uint32_t> constants) {
  const Formula& formula = formula_of(shader);
  std::vector<uint32_t> values(formula.steps.size());
  uint32_t* value = values.data();
  for (const Step& step : formula.steps) {
    const auto& [a, b, c] = step.operands;
    const std::optional<uint32_t> result = step.opcode == Constant ? a
                                           : step.opcode == SpecConstant
                                               ? constants[a]
                                               : spirv::compute(step.opcode, values[a], values[b], values[c]);
    if (!result) {
      throw Error("a shared array's length needs the SPIR-V opcode {}; please report this",
                  static_cast<uint32_t>(step.opcode));
    }
    *value++ = *result;
  }
  uint32_t bytes = 0;
  for (const uint32_t variable : formula.variables) bytes += round_up(values[variable], kAlignment);
  return bytes;
}

}  // namespace ridge::vulkan
