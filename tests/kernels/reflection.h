#pragma once

// What a SPIR-V module declares of its interface.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace ridge::test {

struct Declaration {
  std::string kind;  // "constants", "buffers" or "arguments"
  uint32_t place;    // the id, the binding, or the offset in bytes
  std::string type;  // for a buffer: "read", "write" or "read and write"
  std::string name;  // empty if the module has no names; a buffer's is that of its block
};

std::vector<Declaration> reflect(std::span<const uint32_t> code);

}  // namespace ridge::test
