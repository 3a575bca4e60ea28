#pragma once

// One instruction's text, cut into its name, operands and modifiers, beside its encoding.

#include <optional>
#include <string_view>
#include <vector>

#include "core/disassembler.h"

namespace emulator {

constexpr uint32_t bit_field(uint32_t word, unsigned start, unsigned width) {
  return word >> start & ((1U << width) - 1);
}

class Assembly {
 public:
  // The text and the code must outlive this.
  Assembly(std::string_view text, const uint32_t* code, const Target& target);

  // Without the suffix of its encoding; half of a dual instruction has the name of the single one.
  const std::string& name() const { return name_; }
  Generation generation() const { return generation_; }
  unsigned halves() const { return halves_; }

  size_t operand_count() const { return operands_.size(); }
  // A constant gets the bits that `type` gives it, and a sign modifier acts on that type's sign.
  Operand source(size_t position, Type type = Type::B32) const;
  Operand result(size_t position, Type type = Type::B32) const;

  // What follows the colon, which for a flag is nothing.
  std::optional<std::string_view> modifier(std::string_view key) const;
  bool has(std::string_view key) const { return modifier(key).has_value(); }
  int32_t number(std::string_view key, int32_t otherwise = 0) const;

  // The text loses some facts, which the encoding has.
  uint32_t word(size_t index) const { return code_[index]; }
  int32_t immediate16() const { return static_cast<int16_t>(code_[0]); }
  bool is_vop3() const { return code_[0] >> 26 == 0x35; }
  bool is_vop3p() const { return code_[0] >> 24 == 0xCC; }

  [[noreturn]] void refuse(std::string_view what) const;

 private:
  void parse_register(std::string_view text, Operand& operand) const;

  std::string_view text_;
  const uint32_t* code_;
  Generation generation_;
  unsigned halves_;
  std::string name_;
  std::vector<std::string_view> operands_;
  std::vector<std::string_view> modifiers_;
};

}  // namespace emulator
