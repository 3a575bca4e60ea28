#include "hub/store_files.h"

#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "base/printable.h"
#include "base/text_file.h"

namespace ridge::hub {

namespace fs = std::filesystem;

std::vector<fs::path> store_entries(const fs::path& folder, const MessageSink& problem) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (!entry->path().filename().string().starts_with('.')) paths.push_back(entry->path());
  }
  if (error && error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory && problem) {
    problem(format_text("cannot read {}: {}; any models in it are left out until your user may read it",
                        printable_path(folder), error.message()));
  }
  std::ranges::sort(paths);
  return paths;
}

std::string read_store_file(const fs::path& path) {
  if (std::error_code error; !fs::is_regular_file(path, error)) {
    throw InputError("cannot read {}: {}; check the file", printable_path(path),
                     error ? error.message() : "it is not a regular file");
  }
  return read_text_file(path.string());
}

uint64_t size_or_zero(const fs::path& file) {
  std::error_code error;
  const uint64_t size = fs::file_size(file, error);
  return error ? 0 : size;
}

int64_t modified_at(const fs::path& path) {
  std::error_code error;
  const fs::file_time_type time = fs::last_write_time(path, error);
  if (error) return 0;
  return std::chrono::floor<std::chrono::seconds>(std::chrono::file_clock::to_sys(time)).time_since_epoch().count();
}

}  // namespace ridge::hub
