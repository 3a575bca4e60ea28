#include "core/decoder.h"

#include "core/opcodes.h"
#include "core/vector_form.h"

namespace emulator {
namespace {

void add_registers(const Operand& operand, RegisterSet& set) {
  const bool vector = operand.kind == Operand::Kind::Vector;
  if (operand.kind == Operand::Kind::Constant || operand.index >= (vector ? kVectorRegisters : kScc)) return;
  const unsigned first = operand.index + (vector ? 0 : kVectorRegisters);
  for (unsigned bit = first; bit < first + operand.registers; ++bit) set.at(bit / 64) |= uint64_t{1} << bit % 64;
}

// A result counts as needed, since a load that is still on its way would overwrite it.
void find_registers(Instruction& instruction) {
  for (const Instruction* part = &instruction; part != nullptr; part = part->partner.get()) {
    for (const Operand& source : part->sources) add_registers(source, instruction.needed);
    add_registers(part->mask_result, instruction.needed);
    add_registers(part->result, instruction.counter == Counter::None ? instruction.needed : instruction.loaded);
  }
}

}  // namespace

Decoder::Decoder(const std::string& llvm_library, const Target& target)
    : target_(target), disassembler_(llvm_library, target) {}

const Instruction& Decoder::decode(const uint32_t* code) {
  // No encoding is the start of another, so the first match is the instruction.
  for (unsigned words = 1; words <= kMostInstructionWords; ++words) {
    if (const auto found = known_.find(std::u32string(code, code + words)); found != known_.end()) return found->second;
  }
  Instruction instruction = build(code);
  std::u32string encoding(code, code + instruction.words);
  return known_.emplace(std::move(encoding), std::move(instruction)).first->second;
}

Instruction Decoder::build(const uint32_t* code) const {
  static const Opcodes opcodes;
  constexpr std::string_view kDual = " :: ";
  const Disassembler::Line line = disassembler_.read(code);
  const std::string_view text = line.text;
  const size_t cut = text.find(kDual);

  Instruction instruction;
  opcodes.build(Assembly(text.substr(0, cut), code, target_), instruction);
  if (cut != std::string_view::npos) {
    Instruction second;
    opcodes.build(Assembly(text.substr(cut + kDual.size()), code, target_), second);
    run_together(instruction, std::move(second));
  }
  find_registers(instruction);
  instruction.words = line.words;
  instruction.text = line.text;
  return instruction;
}

}  // namespace emulator
