#include "loader/kernel_names.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "amdgpu/machine.h"
#include "amdgpu/settings.h"
#include "core/faults.h"

namespace emulator {
namespace {

struct Names {
  std::mutex mutex;
  std::vector<std::string> by_number;
};

Names& names() {
  static auto* const all = new Names;
  return *all;
}

// Of the header, types, constants and variables. Ridge removes each pipeline's dead code, but leaves those alone.
size_t hash_of(std::span<const uint32_t> spirv) {
  constexpr size_t kHeaderWords = 5;
  constexpr uint32_t kName = 5, kFunction = 54, kDecorate = 71;
  std::u32string lasting(spirv.begin(), spirv.begin() + kHeaderWords);
  for (auto at = spirv.begin() + kHeaderWords; at < spirv.end() && (*at & 0xFFFF) != kFunction; at += *at >> 16) {
    if ((*at & 0xFFFF) != kName && (*at & 0xFFFF) != kDecorate) lasting.append(at, at + (*at >> 16));
  }
  return std::hash<std::u32string>()(lasting);
}

// The build leaves each shader in NAME.inc, as a list of hexadecimal words.
std::map<size_t, std::string> built_shaders() {
  std::map<size_t, std::string> shaders;
  std::error_code not_built;
  for (const auto& file : std::filesystem::directory_iterator(setting("SHADERS"), not_built)) {
    if (file.path().extension() != ".inc") continue;
    const std::string text = read_text(file.path());
    std::vector<uint32_t> spirv;
    for (size_t at = 0; (at = text.find('x', at + 1)) != std::string::npos;)
      spirv.push_back(std::strtoul(&text[at + 1], nullptr, 16));
    if (!spirv.empty()) shaders[hash_of(spirv)] = file.path().stem();
  }
  return shaders;
}

std::string name_of(std::span<const uint32_t> spirv) {
  static const std::map<size_t, std::string> built = built_shaders();
  const size_t hash = hash_of(spirv);
  return built.contains(hash) ? built.at(hash) : "kernel_" + hex(hash % 0x1000000);
}

}  // namespace

uint32_t number_of_kernel(std::span<const uint32_t> spirv) {
  const std::string name = name_of(spirv);
  const std::lock_guard lock(names().mutex);
  std::vector<std::string>& known = names().by_number;
  const size_t number = std::ranges::find(known, name) - known.begin();
  if (number == known.size()) known.push_back(name);
  return number;
}

std::string kernel_name(uint32_t number) {
  const std::lock_guard lock(names().mutex);
  return number < names().by_number.size() ? names().by_number[number] : "";
}

}  // namespace emulator
