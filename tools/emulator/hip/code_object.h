#pragma once

// Reads a code object: an ELF file with kernel descriptors, and a note that describes the kernels in MessagePack.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace emulator::hip {

struct Argument {
  std::string kind;
  uint32_t offset;
  uint32_t bytes;
};

struct KernelInfo {
  std::string name;
  uint64_t descriptor;  // its place in `memory`
  uint32_t most_threads;
  uint32_t registers;
  std::vector<Argument> arguments;
};

struct CodeObject {
  std::vector<std::byte> memory;  // as it is loaded
  std::vector<KernelInfo> kernels;
};

// Refuses what AMD's loader would, such as code for another chip.
CodeObject read_code_object(const void* image, const std::string& chip);

}  // namespace emulator::hip
