#pragma once

// The lock on the folder of saved state, and the account of every model's files in it.

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <utility>

namespace ridge {

class LockFile;

inline constexpr std::string_view kWholeStateSuffix = ".ridge-state";
inline constexpr std::string_view kPartialStateSuffix = ".ridge-partial";

// The files that were there at the start rank lowest, by age, until a model ranks them as its own. Any number of
// threads may use it at once.
class StateDirectory {
 public:
  // Throws InputError if the folder cannot be had.
  explicit StateDirectory(std::filesystem::path path);
  ~StateDirectory();

  const std::filesystem::path& path() const { return path_; }
  uint64_t bytes() const;
  bool holds(const std::string& name) const;

  // These only keep the account. A new file outranks all others.
  void enter(const std::string& name, uint64_t bytes);
  void rank(const std::string& name, uint64_t used);
  void strike(const std::string& name);

  // Deletes the least recently used file, unless that was used as late as `spared`.
  bool remove_oldest(uint64_t spared);

 private:
  struct File {
    uint64_t bytes = 0;
    uint64_t used = 0;
  };

  void scan();
  void add(const std::string& name, File file);
  void erase(const std::string& name);

  std::filesystem::path path_;
  std::unique_ptr<LockFile> lock_;

  mutable std::mutex mutex_;
  std::map<std::string, File> files_;
  std::set<std::pair<uint64_t, std::string>> by_use_;
  uint64_t bytes_ = 0;
};

}  // namespace ridge
