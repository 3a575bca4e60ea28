// Verifies downloaded files.

#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/secure_hash.h"
#include "hub/repository.h"

namespace ridge::hub {

// Hashes a file's bytes in the way that its listing did.
class Checksum {
 public:
  explicit Checksum(const RemoteFile& file);

  void add(std::string_view bytes);
  bool matches() &&;

 private:
  std::string expected_;
  SecureHash hash_;
};

bool has_checksum(const std::filesystem::path& path, const RemoteFile& file);

}  // namespace ridge::hub
