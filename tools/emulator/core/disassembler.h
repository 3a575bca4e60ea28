#pragma once

// Machine code to text, by LLVM, which knows every chip's encodings.

#include <cstdint>
#include <string>

#include "core/instruction.h"

namespace emulator {

inline constexpr unsigned kMostInstructionWords = 3;

struct Target {
  std::string chip;  // such as "gfx1201"
  unsigned wave_size = 32;

  Generation generation() const { return std::stoi(chip.substr(3, 2)); }
};

class Disassembler {
 public:
  struct Line {
    std::string text;
    unsigned words;
  };

  Disassembler(const std::string& llvm_library, const Target& target);

  Line read(const uint32_t* code) const;

 private:
  void* context_;
  size_t (*read_)(void* context, const void* code, uint64_t bytes, uint64_t address, char* text, size_t room);
};

}  // namespace emulator
