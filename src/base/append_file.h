// Appending to files, and the errors of a failed write.

#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "base/error.h"
#include "base/open_file.h"

namespace ridge {

// An append-only file, created if absent. Nothing is buffered, so a killed process loses nothing it appended.
class AppendFile {
 public:
  enum class Readers { Anyone, Owner };

  explicit AppendFile(std::filesystem::path path, Readers readers = Readers::Anyone);

  uint64_t size() const;
  void append(std::string_view bytes);
  void clear();

  // Flushes the file to the disk, then gives it its final name in one step.
  void publish(const std::filesystem::path& name);

 private:
  void check(std::error_code error) const;

  std::filesystem::path path_;
  OpenFile file_;
};

// A write failed because the disk, or the user's quota on it, is full.
class DiskFull : public InputError {
 public:
  using InputError::InputError;
};

// Throws the InputError for a failed write.
[[noreturn]] void refuse_write(const std::filesystem::path& path, std::error_code error);

}  // namespace ridge
