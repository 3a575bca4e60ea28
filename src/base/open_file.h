// The operating system's calls on open files, on which the other file classes are built.

#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <system_error>

namespace ridge {

struct FileStatus {
  bool is_regular = false;
  bool has_name = false;
  uint64_t device = 0;
  uint64_t number = 0;  // on that device
  uint64_t size = 0;
  std::chrono::nanoseconds modified{};
  std::chrono::nanoseconds changed{};  // also by a rename, or by setting the other time
};

// Others may read, write, rename and remove a file while it is open. Nothing is buffered.
class OpenFile {
 public:
  enum class Use {
    Read,
    Append,           // creates the file if it is absent
    AppendPrivately,  // the same, for its owner's eyes only
    Lock,
    Draft,  // a new file which, where the file system allows, vanishes with the process unless `keep` is called
  };

  OpenFile() = default;
  ~OpenFile() { close(); }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  [[nodiscard]] std::error_code open(const std::filesystem::path& path, Use use);
  void close();

  [[nodiscard]] std::error_code get_status(FileStatus& status) const;
  // Returns how many bytes it read: none on a failure.
  size_t read_at(uint64_t offset, std::span<std::byte> bytes) const;

  [[nodiscard]] std::error_code append(std::string_view bytes);
  [[nodiscard]] std::error_code clear();
  [[nodiscard]] std::error_code flush();
  // `path` is the one that the draft was opened with.
  [[nodiscard]] std::error_code keep(const std::filesystem::path& path);

  // False if another holds the lock, which is the one that Python's filelock takes. Some network file systems have no
  // locks, and there it is always true.
  bool try_lock();

  intptr_t handle() const { return handle_; }

 private:
  intptr_t handle_ = -1;
};

// In one step. Both work on open files.
[[nodiscard]] std::error_code rename_replacing(const std::filesystem::path& from, const std::filesystem::path& to);
// Fails if the name is taken, and on file systems that cannot check that in the same step.
[[nodiscard]] std::error_code rename_unless_taken(const std::filesystem::path& from, const std::filesystem::path& to);

// Whether the disk, or the user's quota on it, is full.
bool is_disk_full(std::error_code error);

}  // namespace ridge
