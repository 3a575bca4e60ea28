#include "workshop/pinned_clocks.h"

#include <cstdio>

#include "base/cache_file.h"
#include "base/error.h"
#include "base/setting.h"
#include "base/split.h"
#include "base/text_file.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

bool set_level(const std::string& path, std::string_view level) {
  FILE* file = std::fopen(path.c_str(), "w");
  if (file == nullptr) return false;
  const bool written = std::fwrite(level.data(), 1, level.size(), file) == level.size();
  return std::fclose(file) == 0 && written;
}

}  // namespace

void restore_clocks(const fs::path& memo) {
  const std::string text = read_cache_file(memo).value_or("");
  bool restored = true;
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> fields = split(line, '\t');
    if (fields.size() == 2) restored = set_level(std::string(fields[0]), fields[1]) && restored;
  }
  std::error_code ignored;
  if (restored) fs::remove(memo, ignored);
}

PinnedClocks::PinnedClocks(const fs::path& root, fs::path memo) : memo_(std::move(memo)) {
  restore_clocks(memo_);
  std::error_code ignored;
  std::vector<std::string> files;
  std::string text = "ridge power levels, version 1\n";
  for (const fs::directory_entry& card : fs::directory_iterator(root / "sys/bus/pci/drivers/amdgpu", ignored)) {
    const std::string file = (card.path() / "power_dpm_force_performance_level").string();
    if (!fs::exists(file, ignored)) continue;
    files.push_back(file);
    const std::string level = read_text_file(file);
    text += format_text("{}\t{}\n", file, level.substr(0, level.find('\n')));
  }
  if (files.empty())
    throw InputError("there is no amdgpu card whose clocks could be pinned; drop {}", Setting::PinClocks);
  if (!write_cache_file(memo_, text))
    throw InputError("cannot note the power levels; choose another {} folder", Setting::WorkFolder);
  for (const std::string& file : files) {
    if (set_level(file, "high")) continue;
    restore_clocks(memo_);
    fs::remove(memo_, ignored);
    throw InputError("cannot write {}; get permission to, or drop {}", file, Setting::PinClocks);
  }
}

}  // namespace ridge
