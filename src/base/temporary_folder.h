// A folder of the user's own in TMPDIR, which is removed with all that it holds.

#pragma once

#include <filesystem>

namespace ridge {

class TemporaryFolder {
 public:
  TemporaryFolder();  // throws InputError
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace ridge
