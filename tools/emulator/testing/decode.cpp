// decode FILE: stops unless the emulator knows every instruction in this machine code for waves of 32 lanes.

#include <filesystem>
#include <fstream>
#include <vector>

#include "amdgpu/settings.h"
#include "core/decoder.h"

int main(int count, char** arguments) {
  if (count != 2) return 2;
  std::error_code error;
  const uint64_t words = std::filesystem::file_size(arguments[1], error) / 4;
  if (error) return 2;
  std::vector<uint32_t> code(words + emulator::kMostInstructionWords);
  std::ifstream(arguments[1]).read(reinterpret_cast<char*>(code.data()), 4 * words);
  emulator::Decoder decoder(emulator::setting("LLVM"), {emulator::setting("CHIP"), 32});
  constexpr uint32_t kCodeEnd = 0xBF9F0000;  // pads a kernel, as zeros may too
  for (size_t at = 0; at < words;) at += code[at] == kCodeEnd || code[at] == 0 ? 1 : decoder.decode(&code[at]).words;
}
