#include "base/system_files.h"

#include <algorithm>
#include <fstream>
#include <sstream>

namespace ridge {

namespace fs = std::filesystem;

std::string line_after(const fs::path& file, std::string_view key) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(key)) return line.substr(std::min(line.find_first_not_of(" \t", key.size()), line.size()));
  }
  return {};
}

std::optional<uint64_t> number_after(const fs::path& file, std::string_view key) {
  uint64_t number = 0;
  if (std::istringstream(line_after(file, key)) >> number) return number;
  return std::nullopt;
}

std::vector<fs::path> folder_entries(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> paths;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator(); entry.increment(error))
    paths.push_back(entry->path());
  return paths;
}

}  // namespace ridge
