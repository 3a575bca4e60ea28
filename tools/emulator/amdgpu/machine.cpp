#include "amdgpu/machine.h"

#include <unistd.h>

#include <fstream>
#include <iterator>

#include "amdgpu/settings.h"

namespace emulator {

namespace fs = std::filesystem;

// Programs use the GPU in their own destructors, so these are never destroyed.
const fs::path& machine_folder() {
  static const auto* const folder = new fs::path(setting("MACHINE"));
  return *folder;
}

const fs::path& device_folder() {
  static const auto* const folder = new fs::path(machine_folder() / "sys/bus/pci/devices" / kPciAddress);
  return *folder;
}

std::string read_text(const fs::path& file) {
  std::ifstream stream(file);
  return {std::istreambuf_iterator<char>(stream), {}};
}

uint64_t read_number(const fs::path& file) { return std::strtoull(read_text(file).c_str(), nullptr, 10); }

uint64_t bytes_after(std::string_view key, const std::string& text) {
  const size_t found = text.find(key);
  return found == std::string::npos ? 0 : 1024 * std::strtoull(&text[found + key.size()], nullptr, 10);
}

void replace_text(const fs::path& file, const std::string& text) {
  const fs::path partial = machine_folder() / ("partial." + std::to_string(getpid()));
  std::ofstream(partial) << text;
  std::error_code removed_machine;
  fs::rename(partial, file, removed_machine);
}

}  // namespace emulator
