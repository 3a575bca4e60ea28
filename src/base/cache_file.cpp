#include "base/cache_file.h"

#include <functional>
#include <map>
#include <random>

#include "base/append_file.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/mapped_file.h"
#include "base/user_folders.h"
#include "base/write_time.h"

namespace ridge {

namespace fs = std::filesystem;

fs::path cache_subfolder(std::string_view name) {
  const fs::path folder = own_cache_folder();
  return folder.empty() ? folder : folder / name;
}

std::string fingerprint(std::string_view bytes) { return format_text("{:016x}", Digest().then(bytes).low); }

bool write_cache_file(const fs::path& path, std::string_view content) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  const fs::path partial = format_text("{}.{:08x}.partial", path.string(), std::random_device()());
  try {
    AppendFile file(partial);
    file.append(fingerprint(content) + "\n");
    file.append(content);
    file.publish(path);
    return true;
  } catch (const InputError&) {
    fs::remove(partial, ignored);
    return false;
  }
}

std::optional<std::string> read_cache_file(const fs::path& path) {
  try {
    const MappedFile file(path);
    const size_t end = file.text().find('\n');
    if (end == std::string_view::npos) return {};
    const std::string_view content = file.text().substr(end + 1);
    if (file.text().substr(0, end) != fingerprint(content)) return {};
    return std::string(content);
  } catch (const InputError&) {
    return {};
  }
}

void prune_cache_files(const fs::path& folder, std::string_view extension, size_t kept) {
  std::error_code ignored;
  std::multimap<fs::file_time_type, fs::path, std::greater<>> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().extension() == extension) files.emplace(write_time(entry), entry.path());
  }
  size_t place = 0;
  for (const auto& [time, path] : files) {
    if (place++ >= kept) fs::remove(path, ignored);
  }
}

}  // namespace ridge
