#pragma once

// Machine code to Instructions. Each encoding is decoded once, whichever kernels have it.

#include <unordered_map>

#include "core/disassembler.h"

namespace emulator {

class Decoder {
 public:
  Decoder(const std::string& llvm_library, const Target& target);

  const Instruction& decode(const uint32_t* code);

 private:
  Instruction build(const uint32_t* code) const;

  Target target_;
  Disassembler disassembler_;
  std::unordered_map<std::u32string, Instruction> known_;
};

}  // namespace emulator
