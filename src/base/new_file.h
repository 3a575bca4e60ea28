// Creates files atomically.

#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace ridge {

// A file that appears whole or not at all. Where the file system allows, it has no name until then, so that even a
// killed process leaves nothing. Every failure is an InputError.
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
  void check(int64_t result) const;

  std::filesystem::path path_;
  std::filesystem::path partial_;
  Existing existing_;
  bool has_partial_name_ = false;
  int descriptor_ = -1;
};

}  // namespace ridge
