// run_packets FILE WORDS: maps the file at a GPU address of 4 GiB, executes the PM4 packets in its first words, and
// writes it back. So a test can run machine code that no compiler would make.

#include <filesystem>
#include <fstream>

#include "amdgpu/command_processor.h"
#include "core/address_space.h"

int main(int count, char** arguments) {
  constexpr uint64_t kAddress = uint64_t{1} << 32;
  if (count != 3) return 2;
  std::error_code error;
  const uint64_t bytes = std::filesystem::file_size(arguments[1], error);
  if (error) return 2;
  const emulator::Pages pages(bytes);
  auto* memory = static_cast<char*>(pages.map(0, bytes, emulator::at_address(kAddress)));
  std::ifstream(arguments[1]).read(memory, bytes);
  emulator::CommandProcessor().execute(kAddress, std::strtoul(arguments[2], nullptr, 10));
  std::ofstream(arguments[1]).write(memory, bytes);
}
