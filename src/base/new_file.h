// Creates files atomically.

#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "base/open_file.h"

namespace ridge {

// A file that appears whole or not at all. Where the file system allows, even a killed process leaves
// nothing. Every failure is an InputError.
class NewFile {
 public:
  enum class Existing { Keep, Replace };

  NewFile(std::filesystem::path path, Existing existing);
  ~NewFile();
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;

  const std::filesystem::path& path() const { return path_; }

  // Fails at once if the disk has no room for this size.
  void require_room(uint64_t bytes) const;
  void append(std::string_view bytes);
  void publish();

 private:
  void refuse_existing() const;
  void check(std::error_code error) const;

  std::filesystem::path path_;
  std::filesystem::path partial_;
  Existing existing_;
  OpenFile file_;
};

}  // namespace ridge
